"""The `play`, `show`, `import` and `export` commands."""
