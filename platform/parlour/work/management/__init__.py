"""Management commands for background jobs."""
