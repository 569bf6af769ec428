"""Social deduction games, their agents and their measures. This package does not depend on Django."""
