"""Exceptions that stop a background job."""


class JobInterruptedError(Exception):
    """The job was cancelled, or another worker has claimed it."""


class JobError(Exception):
    """A job cannot continue, for a reason that the message explains to the user."""
