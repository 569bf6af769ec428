"""The Django app for training: jobs, their metrics and their checkpoints."""
