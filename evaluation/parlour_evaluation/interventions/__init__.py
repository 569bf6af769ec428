"""Intervention experiments: jobs that edit messages of stored games and compare the continuations."""
