#!/usr/bin/env python
from parlour.cli import main

main()
