"""Entry point of the subprocess that `harness.run_in_temporary_home` starts."""

import json
import sys
from importlib import import_module

import django

from parlour.core.auto_migration import apply_pending_migrations
from parlour.operations.ports import raise_open_file_limit

raise_open_file_limit()
django.setup()
apply_pending_migrations()
print(json.dumps(import_module(sys.argv[1]).run_measurements(*sys.argv[2:])))
