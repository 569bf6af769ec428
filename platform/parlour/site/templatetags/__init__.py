"""Site-wide template tags and filters."""
