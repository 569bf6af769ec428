"""Stored agents (bots, models and checkpoints), their versions and their trials."""
