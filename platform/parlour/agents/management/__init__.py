"""Management commands for agents."""
