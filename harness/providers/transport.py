"""The I/O part of an adapter, which sends request bodies and returns responses."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from harness.model.content import JSON
from harness.model.errors import ConfigError, ProviderError
from harness.providers.error_classification import status_error

DEFAULT_MAX_RETRIES = 2


@dataclass(frozen=True, repr=False)
class Connection:
    """The user's connection settings. They include credentials, and are never stored or logged.

    Attributes:
        client: An SDK client to use instead of creating one.
        base_url: The API's base URL, or None for the default.
        api_key: The API key, or None to read it from the environment.
        headers: Additional HTTP headers for every request.
        timeout: The request timeout in seconds, or None for the default.
        max_retries: The maximum number of retries per request, or None for the default.
        platform: The platform, only if the user specified one, which marks the host as trusted.

    Raises:
        ConfigError: `api_key`, `headers`, `timeout` or `max_retries` is invalid.
    """

    client: Any = None
    base_url: str | None = None
    api_key: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None
    max_retries: int | None = None
    platform: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.api_key, str | None):
            raise ConfigError(f"api_key must be a string, not {type(self.api_key).__name__}.")
        if not _is_string_mapping(self.headers):
            raise ConfigError("headers must be a mapping of strings to strings.")
        timeout, max_retries = self.timeout, self.max_retries
        is_number = isinstance(timeout, int | float) and not isinstance(timeout, bool)
        if timeout is not None and not (is_number and 0 < timeout < math.inf):
            raise ConfigError(f"timeout must be a finite number of seconds above 0, not {timeout!r:.60}.")
        if max_retries is not None and (type(max_retries) is not int or max_retries < 0):
            raise ConfigError(f"max_retries must be a non-negative integer, not {max_retries!r:.60}.")


def _is_string_mapping(headers: object) -> bool:
    if not isinstance(headers, Mapping):
        return False
    return all(isinstance(name, str) and isinstance(value, str) for name, value in headers.items())


class AbortableRequest(Protocol):
    """One blocking request that another thread can abort.

    Attributes:
        is_connected: Whether a connection is expected to be open. If not, the request runs in a worker thread, since
            connecting cannot be aborted.
    """

    is_connected: bool

    def send(self, body: JSON) -> JSON:
        """Send `body`, as `Transport.send` does."""

    def stream(self, body: JSON) -> Generator[JSON, None, None]:
        """Send `body`, as `Transport.stream` does."""

    def abort(self) -> None:
        """Make the request end at once, unless it has completed. It must not block or take a lock."""


class Transport(ABC):
    """Sends requests for one model over one connection. Only `send` is required.

    Sub-agents share their parent's transport, so its methods can be called concurrently.

    Attributes:
        connection: The connection settings.
        simulated: Set to True once a simulator has responded, so that usage and costs are labelled as simulated.
        retries_itself: Whether `send` retries rate limits and outages. If false, it makes one attempt and the session
            retries.
    """

    connection: Connection
    simulated = False
    retries_itself = False

    @abstractmethod
    def send(self, body: JSON) -> JSON:
        """Send a request. Any exception that is not a `HarnessError` is passed to `error`.

        Args:
            body: The result of `Codec.request`.

        Returns:
            The response as JSON-compatible data.
        """

    async def asend(self, body: JSON) -> JSON:
        """Send a request asynchronously. The default calls `send` in a worker thread.

        Args:
            body: The result of `Codec.request`.

        Returns:
            The response as JSON-compatible data.
        """
        return await asyncio.to_thread(self.send, body)

    def stream(self, body: JSON) -> Generator[JSON, None, None]:
        """Send a streamed request. It is required if `Codec.assembler` returns an assembler.

        Args:
            body: The result of `Codec.streaming`.

        Returns:
            A generator of chunks for `Assembler.feed`.

        Raises:
            NotImplementedError: The subclass does not override this method.
        """
        raise NotImplementedError

    def astream(self, body: JSON) -> AsyncGenerator[JSON, None]:
        """Send a streamed request asynchronously. It is required if `Codec.assembler` returns an assembler.

        Args:
            body: The result of `Codec.streaming`.

        Returns:
            An async generator of chunks for `Assembler.feed`.

        Raises:
            NotImplementedError: The subclass does not override this method.
        """
        raise NotImplementedError

    def create_abortable_request(self) -> AbortableRequest | None:
        """Prepare a blocking request that `cancel()` can abort.

        Returns:
            The request, or None. The session then calls `send` or `stream` in a worker thread, which it can abandon.
        """
        return None

    def must_stream(self, body: JSON) -> bool:
        """Check whether a request could time out unless it is streamed.

        Args:
            body: The result of `Codec.request`.

        Returns:
            True if the session should stream the request and assemble the response.
        """
        return False

    def locate(self) -> tuple[str, str]:
        """Detect the platform and the address, without sending a request.

        Returns:
            The platform whose capability rules apply, and the host with its optional port.
        """
        return "direct", ""

    def connect(self, *, asynchronous: bool) -> None:  # noqa: B027
        """Create the client if necessary, or raise if it is misconfigured. It runs before every request.

        Args:
            asynchronous: Whether the request will use `asend` or `astream`.
        """

    def retry_limit(self) -> int:
        """Return the maximum number of times that the session may retry a failed request."""
        limit = self.connection.max_retries
        return DEFAULT_MAX_RETRIES if limit is None else limit

    def error(self, error: Exception) -> ProviderError:
        """Convert an SDK exception to a library exception, normally with `status_error`.

        Args:
            error: The exception raised while sending a request or parsing its response.

        Returns:
            The exception for the session to raise or retry.
        """
        message = f"{type(error).__name__}: {error}"
        status = getattr(getattr(error, "response", None), "status_code", None)  # As in httpx and requests.
        if isinstance(status, int) and status >= 400:
            return status_error(status, message)
        if isinstance(error, ConnectionError | TimeoutError):
            return status_error(None, message, "timeout" if isinstance(error, TimeoutError) else None)
        return ProviderError(message)

    def secrets(self) -> list[str | None]:
        """Return every credential in use, for redaction from error messages. None entries are ignored."""
        return [self.connection.api_key, *self.connection.headers.values()]

    def interrupted(self) -> None:  # noqa: B027
        """Reset the client after a `KeyboardInterrupt` during a request, which may have left one of its locks held."""

    def close(self) -> None:  # noqa: B027
        """Close the clients that this transport created. A client that the user passed stays open."""

    async def aclose(self) -> None:
        """Close the clients that this transport created, asynchronously. The default calls `close`."""
        self.close()
