"""Exports for other tools: chat JSON Lines for supervised training, and Parquet tables. Both stream."""
