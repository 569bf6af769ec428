"""Exception classes shared by all packages: invalid input, backend failures and configuration errors."""


class InvalidInputError(ValueError):
    """An illegal move, invalid setup or other invalid input. The message is shown to the user who supplied it."""


class BackendUnavailableError(Exception):
    """The model backend was unreachable or timed out. The request can be retried, and is not scored as invalid."""


class ConfigurationError(Exception):
    """A non-retryable error, such as a wrong API key or model name or a missing library. The message has the cause."""


class PromptTooLongError(ConfigurationError):
    """The prompt exceeds the model's context window."""


class ContextOverflowError(PromptTooLongError):
    """A server rejected the prompt as too long. The backend has lowered its `context`: retry with a shorter prompt."""
