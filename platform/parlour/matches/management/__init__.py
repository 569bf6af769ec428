"""Management commands for matches."""
