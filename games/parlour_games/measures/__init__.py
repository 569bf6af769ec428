"""Metrics computed from a match record, shared by rewards, reports and pages."""
