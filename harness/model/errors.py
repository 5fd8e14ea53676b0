"""Every error that the library raises.

HarnessError
├── ConfigError            an argument, a file or a name is invalid
│   ├── UnknownToolError
│   ├── SchemaError
│   └── PluginError
├── StateError             the operation is invalid in the session's state
├── LimitError             a documented limit was exceeded
│   ├── StepLimitError
│   └── BudgetError
├── JournalError
│   ├── JournalBusyError
│   ├── JournalExistsError
│   └── JournalNotFoundError
├── MCPError
├── OutputError            the structured output failed validation
├── ToolError              raised by a tool, to send an error message to the model
├── EndRun                 raised by a tool or a hook, to end the run
├── BackOff                raised by a tool, to start a cooldown
└── ProviderError
    ├── AuthenticationError
    ├── RateLimitError
    ├── UnavailableError   5xx, overload, no connection
    ├── RequestError       any other 4xx
    │   ├── ContextWindowError
    │   └── MediaError
    ├── ReplyError         a reply that is truncated, malformed or empty
    └── RefusalError
"""

import difflib
import math
from collections.abc import Iterable
from typing import Self


class HarnessError(Exception):
    """The base class of every exception that the library raises."""


class ConfigError(HarnessError, ValueError):
    """An argument, a file or a name is invalid. No state was changed."""


class UnknownToolError(ConfigError):
    """No tool, toolset or MCP server has the given name."""


class SchemaError(ConfigError):
    """A tool's parameters are not a valid, supported JSON Schema."""


class PluginError(ConfigError):
    """A plugin failed to load, or violated a hook's contract."""


class StateError(HarnessError):
    """The operation is invalid in the session's current state, such as `run()` during another run."""


class LimitError(HarnessError):
    """A documented limit was exceeded."""


class StepLimitError(LimitError):
    """The run reached `max_steps` requests. The history is intact, and `run()` resumes from it."""


class BudgetError(LimitError):
    """The session's `budget` is exhausted. The history is intact."""


class JournalError(HarnessError):
    """A journal is corrupt, locked, unwritable or of a newer format. It was not modified."""


class JournalBusyError(JournalError):
    """Another session holds the journal's lock or lease. Resume it after that session closes or its process exits."""


class JournalExistsError(JournalError):
    """A new session was given a journal that already contains a conversation."""


class JournalNotFoundError(JournalError):
    """The journal to resume does not exist."""


class MCPError(HarnessError):
    """The connection to an MCP server failed."""


class OutputError(HarnessError):
    """The model's final answer failed validation against the `output` type, including on retries."""


class ToolError(HarnessError):
    """Raise this in a tool to return an error result. The message is sent to the model verbatim."""


class UnknownEffect(ToolError):
    """A tool call was interrupted or its response was lost, so whether it had side effects is unknown."""


class EndRun(HarnessError):
    """Raise this in a tool or hook to end the run. `run()` returns the message, with `stop == "stopped"`."""


class BackOff(HarnessError):
    """Raise this in a tool to retract it, or its whole toolset, for a cooldown period."""

    def __init__(self, message: str = "Try again later.", *, seconds: float = 30, toolset: bool = False) -> None:
        """Create the exception.

        Args:
            message: The error result that is sent to the model.
            seconds: The duration of the cooldown.
            toolset: Whether the cooldown applies to the tool's whole toolset.

        Raises:
            ConfigError: If `seconds` is not a finite, non-negative number.
        """
        super().__init__(message)
        self.seconds = validate_seconds(seconds, "BackOff's seconds")
        self.toolset = toolset


class ProviderError(HarnessError):
    """A request to the vendor failed. The history is intact.

    Attributes:
        status: The HTTP status code, or None if there is none.
        code: The vendor's error code, if any.
        retry_after: The delay in seconds that the vendor requested, if any.
        request_id: The vendor's id for the request, if any.
        retryable: Whether the same request may succeed later. The default depends on the subclass.
    """

    retryable = False

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        retry_after: float | None = None,
        request_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.status = status
        self.code = code
        self.request_id = request_id

    def with_message(self, message: str) -> Self:
        """Copy this error with a different message.

        Args:
            message: The message of the copy.

        Returns:
            An error of the same class with the same attributes, and no traceback or cause.
        """
        error = type(self)(message, status=self.status, code=self.code, retry_after=self.retry_after)
        error.request_id, error.retryable = self.request_id, self.retryable
        return error


class AuthenticationError(ProviderError):
    """The API key is missing, invalid or not authorized for the request."""


class RateLimitError(ProviderError):
    """A rate limit or spending limit persisted through the retries, or `retry_after` is too long to wait."""

    retryable = True


class UnavailableError(ProviderError):
    """The vendor returned a server error, is overloaded or is unreachable. `code` is "timeout" after a timeout."""

    retryable = True


class RequestError(ProviderError):
    """The vendor rejected the request as invalid."""


class ContextWindowError(RequestError):
    """The request exceeds the model's context window, or the endpoint's limit on bytes or on the media count."""


class MediaError(RequestError):
    """The vendor rejected an image or a document in the request."""


class ReplyError(ProviderError):
    """The vendor accepted the request, but the reply was truncated, malformed or empty. Sessions retry this error."""

    retryable = True


class RefusalError(ProviderError):
    """The model refused to answer, or the vendor's content filter blocked the prompt or the reply."""


def suggest_closest(name: object, choices: Iterable[str]) -> str:
    """Return a "Did you mean" sentence for the entry of `choices` closest to `name`, or "" if none is close."""
    folded = {choice.lower(): choice for choice in choices}
    match = difflib.get_close_matches(str(name).lower(), folded, n=1)
    return f"Did you mean {folded[match[0]]!r}?" if match else ""


def format_choice_hint(name: object, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the entry of `choices` closest to `name`, or else lists the first 12."""
    options = list(choices)
    if hint := suggest_closest(name, options):
        return hint
    if not options:
        return "None are available."
    listed = ", ".join(map(repr, options[:12]))
    if len(options) > 12:
        listed += ", ..."
    return f"Choose from {listed}."


def validate_seconds(value: object, parameter_name: str) -> float:
    """Return `value` if it is a finite, non-negative number. Raises `ConfigError`, naming `parameter_name`, if not."""
    if not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise ConfigError(f"{parameter_name} must be a finite, non-negative number, not {value!r}.")
    return value


def redact_secrets(text: str, secrets: Iterable[str | None]) -> str:
    """Replace each of `secrets` in `text`. Those under 8 characters are skipped, as they can match ordinary words."""
    for secret in secrets:
        if secret and len(secret) >= 8:
            text = text.replace(secret, "[redacted]")
    return text
