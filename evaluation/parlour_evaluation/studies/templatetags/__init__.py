"""Template tags and filters of the studies app."""
