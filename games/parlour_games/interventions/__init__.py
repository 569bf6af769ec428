"""Interventions on single messages: the edits, their paired continuations, and the outcomes."""
