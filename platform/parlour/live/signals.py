"""Django signals through which studies customize live tables."""

from django.dispatch import Signal

pace_deadline_missed = Signal()
"""Sent with `match`, `kind` (the pace category) and `seconds` (elapsed) when a model misses a paced step's deadline.

A receiver may increase `StudyMeta.pace`, which extends the step.
"""

pre_model_message = Signal()
"""Sent with `match` and a model's text `replies` before they are stored. A receiver may modify them in place."""
