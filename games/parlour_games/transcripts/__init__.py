"""Transcript rendering: log lines for pages, and blinded text for raters. They need no Django."""
