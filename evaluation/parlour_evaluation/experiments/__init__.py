"""Experiments: batches of games under controlled conditions. Planning and game play do not use the database."""
