"""Makes one attempt per request through a vendor's SDK. The session handles retries."""

import asyncio
import contextlib
import math
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from typing import Any

from typing_extensions import override

from harness import AuthenticationError, ProviderError, ReplyError, UnavailableError
from harness.plugin import JSON, Connection, Transport

from ..common.errors import UNNAMED_BETA_MESSAGE, get_request_id, map_error_body, map_http_error
from .abortable_connections import KEEP_ALIVE_SECONDS, AbortableHttpRequest
from .endpoint import HttpEndpoint, VendorConfig
from .json_encoder import decode_json
from .response_limits import ResponseLimiter
from .sdk import HttpRequestSender, SdkClientConfig, VendorSdk
from .shared_clients import discard_shared_clients

SIMULATED_HEADER = "x-harness-simulated"

# The SDKs' default read timeout is 10 minutes. A model can reason for longer while the server sends only keep-alive
# events, so the default progress timeout is 1 hour.
DEFAULT_PROGRESS_TIMEOUT_SECONDS = 3600

# Anthropic's SDK assumes 128,000 output tokens per hour, so a longer reply may exceed the read timeout.
MAX_UNSTREAMED_TOKENS = 21_333


class HttpTransport(Transport):
    """The `Transport` for one connection to a vendor's HTTP API.

    Args:
        connection: The user's connection options.
        vendor: The vendor's base URL, environment variables and known hosts.
        sdk: Creates the request senders.
        get_max_tokens: Returns the output token limit in a request body.
        is_keep_alive: Returns whether a stream chunk has no content.
        optional_stream_fields: Fields of a streaming request that are omitted once the server has rejected one.
    """

    def __init__(
        self,
        connection: Connection,
        vendor: VendorConfig,
        sdk: VendorSdk,
        *,
        get_max_tokens: Callable[[JSON], object],
        is_keep_alive: Callable[[JSON], bool],
        optional_stream_fields: tuple[str, ...] = (),
    ) -> None:
        self.connection = connection
        self._sdk = sdk
        self._get_max_tokens = get_max_tokens
        self._is_keep_alive = is_keep_alive
        self._optional_stream_fields = optional_stream_fields
        self._rejected_fields: tuple[str, ...] = ()
        self._client_config = self._inspect_client()
        self._endpoint = HttpEndpoint(vendor, connection, self._client_config.url)
        # An async client is bound to the event loop that first used it. The sync client has the key None.
        self._senders: dict[asyncio.AbstractEventLoop | None, HttpRequestSender] = {}
        self._lock = threading.Lock()
        self._process_id = os.getpid()
        self._last_response_time = -math.inf

    @override
    def locate(self) -> tuple[str, str]:
        return self._client_config.platform or self._endpoint.platform, self._endpoint.address

    @override
    def retry_limit(self) -> int:
        if self.connection.max_retries is None and self._client_config.max_retries is not None:
            return self._client_config.max_retries
        return super().retry_limit()

    @override
    def must_stream(self, body: JSON) -> bool:
        limit = self._get_max_tokens(body)
        return isinstance(limit, int) and limit > MAX_UNSTREAMED_TOKENS

    @override
    def secrets(self) -> list[str | None]:
        client_credentials = [value for value in self._inspect_client().credentials if isinstance(value, str)]
        return [*self._endpoint.list_secrets(), *client_credentials]

    def _inspect_client(self) -> SdkClientConfig:
        client = self.connection.client
        return SdkClientConfig() if client is None else self._sdk.inspect_client(client)

    # Sending

    @override
    def send(self, body: JSON) -> JSON:
        limiter = self._create_limiter()
        events = self._get_sender(None).post(body, stream=False)
        with self._translate_read_errors(events.response), events:
            return _parse_json_object(limiter.limit_body(events.response).read())

    @override
    async def asend(self, body: JSON) -> JSON:
        limiter = self._create_limiter()
        events = await self._get_sender(asyncio.get_running_loop()).post(body, stream=False)
        with self._translate_read_errors(events.response):
            async with events:
                return _parse_json_object(await limiter.limit_body(events.response).aread())

    @override
    def stream(self, body: JSON) -> Generator[JSON, None, None]:
        limiter = self._create_limiter()
        sender = self._get_sender(None)
        try:
            events = sender.post(self._omit_rejected_fields(body), stream=True)
        except Exception as error:
            self._disable_optional_fields(error)
            events = sender.post(self._omit_rejected_fields(body), stream=True)
        with self._translate_read_errors(events.response), events:
            limiter.limit_body(events.response)
            for chunk in events:
                is_progress = not self._is_keep_alive(chunk)
                yield chunk
                if is_progress:  # Reset after the yield, so that a slow consumer does not cause a timeout.
                    limiter.reset_deadline()

    @override
    async def astream(self, body: JSON) -> AsyncGenerator[JSON, None]:
        limiter = self._create_limiter()
        sender = self._get_sender(asyncio.get_running_loop())
        try:
            events = await sender.post(self._omit_rejected_fields(body), stream=True)
        except Exception as error:
            self._disable_optional_fields(error)
            events = await sender.post(self._omit_rejected_fields(body), stream=True)
        with self._translate_read_errors(events.response):
            async with events:
                limiter.limit_body(events.response)
                async for chunk in events:
                    is_progress = not self._is_keep_alive(chunk)
                    yield chunk
                    if is_progress:
                        limiter.reset_deadline()

    @override
    def create_abortable_request(self) -> AbortableHttpRequest | None:
        if self.connection.client is not None:
            return None
        return AbortableHttpRequest(self, is_connected=time.monotonic() - self._last_response_time < KEEP_ALIVE_SECONDS)

    def _omit_rejected_fields(self, body: JSON) -> JSON:
        return {name: value for name, value in body.items() if name not in self._rejected_fields}

    def _disable_optional_fields(self, error: Exception) -> None:
        """Omit the optional stream fields from now on if `error` rejects one of them. Otherwise re-raise `error`."""
        mapped_error = self.error(error)
        names_optional_field = any(name in str(mapped_error) for name in self._optional_stream_fields)
        if mapped_error.status not in (400, 422) or not names_optional_field:
            raise error
        self._rejected_fields = self._optional_stream_fields

    def _create_limiter(self) -> ResponseLimiter:
        return ResponseLimiter(self.connection.timeout or DEFAULT_PROGRESS_TIMEOUT_SECONDS)

    # Errors

    @override
    def error(self, error: Exception) -> ProviderError:
        """Map `error` to a `ProviderError`. Also accepts errors from the SDK's typed methods in a user's own loop."""
        response = getattr(error, "response", None)
        if not getattr(response, "is_success", True):
            return self._map_error_response(response)
        if _find_cause(error, "TimeoutException", "TimeoutError"):
            return self._build_timeout_error()
        if body := getattr(error, "body", None):  # The SDK received an error event in a stream.
            return map_error_body(body)
        if cause := _find_cause(error, "TransportError"):
            message = f"no response from {self._endpoint.address} ({type(cause).__name__})"
            return UnavailableError(f"{message}. Check base_url and the network connection")
        return super().error(error)

    @contextlib.contextmanager
    def _translate_read_errors(self, response: Any) -> Iterator[None]:
        """Map exceptions raised while reading the body of a 2xx `response`, and attach its request id."""
        self.simulated = SIMULATED_HEADER in response.headers
        try:
            yield
        except Exception as error:
            mapped_error = _find_cause(error, "HarnessError") or self._map_read_error(error)
            if isinstance(mapped_error, ProviderError):
                mapped_error.request_id = get_request_id(response.headers)
            raise mapped_error from None
        self._last_response_time = time.monotonic()

    def _map_read_error(self, error: Exception) -> ProviderError:
        if _find_cause(error, "TimeoutException", "TimeoutError") or getattr(error, "body", None):
            return self.error(error)
        return ReplyError(f"the response was interrupted: {type(error).__name__}: {error}")

    def _map_error_response(self, response: Any) -> ProviderError:
        error = map_http_error(response.status_code, response.headers, response.text)
        sent_no_key = self._senders and not self._endpoint.has_api_key()
        if isinstance(error, AuthenticationError) and sent_no_key:
            hint = self._endpoint.format_api_key_hint()
            return error.with_message(f"{str(error).rstrip('.')}. No key was sent. {hint}")
        if error.status == 401 and self._client_config.refreshes_token:
            error.retryable = True
        if UNNAMED_BETA_MESSAGE in str(error) and (betas := response.request.headers.get("anthropic-beta")):
            # The codec identifies the capability to disable by its beta name.
            return error.with_message(f"{error} (the request's betas: {betas})")
        return error

    def _build_timeout_error(self) -> UnavailableError:
        hint = "Check the network connection, or pass a longer timeout="
        return UnavailableError(f"Timeout: no response from {self._endpoint.address}. {hint}", code="timeout")

    # Clients

    @override
    def connect(self, *, asynchronous: bool) -> None:
        self._get_sender(asyncio.get_running_loop() if asynchronous else None)

    def _get_sender(self, loop: asyncio.AbstractEventLoop | None) -> HttpRequestSender:
        self._reset_after_fork()
        with self._lock:
            if loop not in self._senders:
                self._evict_closed_loops()
                self._endpoint.validate_headers()
                self._senders[loop] = self._sdk.create_sender(self._endpoint, asynchronous=loop is not None)
            return self._senders[loop]

    def _reset_after_fork(self) -> None:
        """Discard the senders in a forked process, which would otherwise read responses from its parent's sockets."""
        if self._process_id != os.getpid():
            self._senders, self._lock, self._process_id = {}, threading.Lock(), os.getpid()

    def _evict_closed_loops(self) -> None:
        for loop in list(self._senders):
            if loop is not None and loop.is_closed():
                del self._senders[loop]

    @override
    def interrupted(self) -> None:
        discard_shared_clients()
        self.close()

    @override
    def close(self) -> None:
        self._senders = {}


def _parse_json_object(content: bytes) -> JSON:
    data = decode_json(content)
    if not isinstance(data, dict):
        raise ReplyError("the response body is not a JSON object")
    return data


def _find_cause(error: BaseException | None, *class_names: str) -> BaseException | None:
    """Return the first exception in the `__cause__` chain of `error` whose class or base class is in `class_names`.

    Classes are matched by name because the SDKs wrap errors from either httpx or httpx2, which use the same names.
    """
    while error is not None:
        if any(base_class.__name__ in class_names for base_class in type(error).__mro__):
            return error
        error = error.__cause__
    return None
