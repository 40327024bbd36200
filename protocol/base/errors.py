"""The errors that a command reports as a single message, without a traceback."""


class BadInput(ValueError):
    """A scenario, option or file is invalid. The message names the location and the cause."""


class BadSetting(BadInput):
    """The scenario's dotted `key` is invalid. `add_error_context` adds the file's name."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(key, cause)
        self.key = key
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.key}: {self.cause}"


class RunFailed(RuntimeError):
    """A run started and could not finish."""
