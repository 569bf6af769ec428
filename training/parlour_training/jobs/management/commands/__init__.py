"""The `train` and `load` management commands."""
