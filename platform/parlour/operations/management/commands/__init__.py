"""The `up`, `web`, `clock`, `doctor`, `backup`, `restore` and `bench` commands."""
