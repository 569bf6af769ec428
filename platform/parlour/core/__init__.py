"""Utilities that depend on no app: errors, limits, storage, charts and the base management command."""
