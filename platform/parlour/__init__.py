"""The Django project: accounts, agents, matches, live tables, API and command line."""
