"""Adapters from `Environment` to other libraries. Each module needs only its own library."""
