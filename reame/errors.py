"""Errors whose message is meant for the user."""


class ReameError(Exception):
    """Something that the user can understand and mend. Shown without a traceback."""


class InvalidRequest(ReameError):
    """A request that cannot be served as it stands."""

    def __init__(self, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        self.code = code


class OptionError(InvalidRequest):
    """Its message names a job's options in backticks, which the command line spells as flags."""


class ContextOverflow(OptionError):
    def __init__(self, limit: int, tokens: int, counted_all: bool = True, advice: str = "Shorten the prompt.") -> None:
        self.limit, self.tokens, self.counted_all = limit, tokens, counted_all
        # LiteLLM recognises an overflow by the first words.
        super().__init__(
            f"This model's maximum context length is {limit} tokens. However, your prompt has "
            f"{'' if counted_all else 'over '}{tokens} tokens, and the answer needs at least one more. {advice}",
            param="messages",
            code="context_length_exceeded",
        )


class Overloaded(ReameError):
    """No room now; the same request may succeed later."""


class Unavailable(ReameError):
    """The engine is stopping or has died."""


class BackendError(ReameError):
    """The model failed to run a step."""


class StorageError(ReameError):
    """User data could not be read or written."""


class NotFound(InvalidRequest):
    """The request names something that does not exist."""


class Conflict(InvalidRequest):
    """The request collides with another."""


class Cancelled(ReameError):
    """Whoever asked has gone."""
