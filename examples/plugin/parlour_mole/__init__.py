"""An example Parlour plugin: one game, one reward, one log format and one agent. pyproject.toml registers them."""
