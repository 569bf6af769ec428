"""Experiments, reports and rating studies."""
