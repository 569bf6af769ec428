"""User accounts, guest users, roles and authentication."""
