"""Management commands for running and maintaining a site."""
