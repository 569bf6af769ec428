"""Views that combine several apps: the home page, match pages, login and the API reference."""
