"""The `agent` and `serve` commands."""
