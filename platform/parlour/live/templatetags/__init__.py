"""Template tags for live tables."""
