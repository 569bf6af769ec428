"""Stored matches: models, access control, search, rendering, import and export."""
