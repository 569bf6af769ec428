"""The `parlour study` command."""
