"""Entry point of `python -m parlour`."""

from parlour.cli import main

main()
