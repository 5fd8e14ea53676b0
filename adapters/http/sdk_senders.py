"""Request senders for the Anthropic and OpenAI SDKs, which have the same client interface.

The SDKs' typed methods traverse the whole history on every request, so they are not used. A user-supplied client
receives encoded bytes through its public `post` method, which handles the URL, authentication and stream format on
every platform. A client created here uses only an API key, so its headers are read once into a `PreparedRequest`.
"""

import functools
import importlib
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from harness import ConfigError
from harness.plugin import JSON, Connection

from .endpoint import HttpEndpoint
from .headers import Headers, merge_headers, select_headers
from .json_encoder import IncrementalJsonEncoder
from .prepared_request import PreparedRequest
from .response_limits import post_with_timeout, post_with_timeout_async
from .sdk import HttpRequestSender, SdkClientConfig
from .shared_clients import lease_http_client

CREDENTIAL_ATTRIBUTES = ("api_key", "auth_token", "access_token", "aws_secret_key", "aws_session_token")
MAX_PREPARED_REQUESTS = 8
"""The size of the LRU cache of prepared requests. Each distinct set of beta headers needs its own entry."""


@dataclass(frozen=True)
class RawPostSdk:
    """A `VendorSdk` for an SDK whose client has a raw `post` method."""

    package: str
    client_class: str
    path: str
    platform_by_class_name: Mapping[str, str]
    """Maps a substring of a client's class name to its platform. The first match wins."""
    headers_variable: str
    """The environment variable from which the SDK reads custom headers."""
    account_attributes: tuple[str, ...]
    """The client attributes that the SDK reads from the environment even when it is given an API key."""
    list_headers: tuple[str, ...] = ()
    """The lower-case names of comma-separated headers whose client, user and codec values are concatenated."""
    body_rewriting_platforms: tuple[str, ...] = ()
    """The platforms whose client moves body fields into the URL, and so cannot accept an encoded body."""
    header_arguments: Mapping[str, str] = field(default_factory=dict)
    """The header name for each argument of the SDK's typed method that is sent as a header."""
    key_headers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Maps a platform to the headers that carry the API key there, replacing the SDK's default header."""

    def inspect_client(self, client: Any) -> SdkClientConfig:
        """Return the configuration of a user-supplied `client`."""
        url = getattr(client, "base_url", None)
        return SdkClientConfig(
            url=str(url) if url else None,
            platform=self.detect_platform(client),
            max_retries=getattr(client, "max_retries", None),
            credentials=tuple(getattr(client, name, None) for name in CREDENTIAL_ATTRIBUTES),
            refreshes_token=getattr(client, "credentials", None) is not None,
        )

    def detect_platform(self, client: Any) -> str | None:
        """Return the platform that the class of `client` implies, or None."""
        class_names = " ".join(base_class.__name__ for base_class in type(client).__mro__)
        for substring, platform in self.platform_by_class_name.items():
            if substring in class_names:
                return platform
        return None

    def create_sender(self, endpoint: HttpEndpoint, *, asynchronous: bool) -> HttpRequestSender:
        """Return a sender that uses `endpoint.connection.client`, or a shared client if that is None."""
        module = importlib.import_module(self.package)
        if endpoint.connection.client is None:
            return self._create_owned_sender(module, endpoint, asynchronous=asynchronous)
        self._validate_client(endpoint.connection.client, asynchronous=asynchronous)
        stream_class = module.AsyncStream if asynchronous else module.Stream
        return _UserClientSender(self, endpoint.connection, stream_class[object], asynchronous=asynchronous)

    def _create_owned_sender(
        self, module: ModuleType, endpoint: HttpEndpoint, *, asynchronous: bool
    ) -> HttpRequestSender:
        api_key = endpoint.resolve_api_key()
        prefix = "Async" if asynchronous else ""
        client_class = getattr(module, f"{prefix}{self.client_class}")
        lease = lease_http_client(getattr(module, f"Default{prefix}HttpxClient"), asynchronous=asynchronous)
        client = client_class(api_key=api_key, base_url=endpoint.url, http_client=lease.client)
        client_headers = self._get_client_headers(client, trusted=endpoint.trusted)
        key_headers = self.key_headers.get(endpoint.connection.platform or endpoint.platform)
        if key_headers and client.api_key:
            default_headers = dict.fromkeys(client.auth_headers)
            client_headers = merge_headers(client_headers, default_headers, dict.fromkeys(key_headers, client.api_key))
        timeout = endpoint.connection.timeout or client.timeout

        @functools.lru_cache(MAX_PREPARED_REQUESTS)
        def prepare_request(**codec_headers: str) -> PreparedRequest:
            headers = merge_headers(
                client_headers, endpoint.connection.headers, codec_headers, list_headers=self.list_headers
            )
            return PreparedRequest(
                lease.client, lease.cookies, endpoint.build_url(self.path), headers, timeout, lease.pool
            )

        return _OwnedClientSender(self, prepare_request)

    def _get_client_headers(self, client: Any, *, trusted: bool) -> Headers:
        """Return the default headers of `client`. Values from the environment are included only if `trusted`."""
        if trusted:
            return merge_headers(client.auth_headers, client.default_headers)
        for name in self.account_attributes:
            setattr(client, name, None)
        omitted_headers = dict.fromkeys(self._list_environment_headers())
        return merge_headers(client.default_headers, omitted_headers, client.auth_headers)

    def _list_environment_headers(self) -> list[str]:
        lines = os.environ.get(self.headers_variable, "").split("\n")
        return [line.partition(":")[0].strip() for line in lines if ":" in line]

    def _validate_client(self, client: Any, *, asynchronous: bool) -> None:
        name = type(client).__name__
        packages = [base_class.__module__.partition(".")[0] for base_class in type(client).__mro__]
        if self.package not in packages or not hasattr(client, "post"):
            raise ConfigError(f"client must be a client from the {self.package} package for this model, not {name}.")
        if inspect.iscoroutinefunction(client.post) != asynchronous:
            requirement = "AsyncSession requires an async" if asynchronous else "Session requires a synchronous"
            raise ConfigError(f"{requirement} client, not {name}.")


class _OwnedClientSender:
    """A `HttpRequestSender` for a client that the transport created."""

    def __init__(self, sdk: RawPostSdk, prepare_request: Callable[..., PreparedRequest]) -> None:
        self._sdk = sdk
        self._prepare_request = prepare_request
        self._encoder = IncrementalJsonEncoder()

    def post(self, body: JSON, *, stream: bool) -> Any:
        """Send `body` through a cached `PreparedRequest`, as `HttpRequestSender.post` specifies."""
        fields, codec_headers = _split_fields_and_headers(self._sdk, body, stream=stream)
        return self._prepare_request(**codec_headers).post(self._encoder.encode(fields))


class _UserClientSender:
    """A `HttpRequestSender` for a user-supplied client."""

    def __init__(self, sdk: RawPostSdk, connection: Connection, stream_class: Any, *, asynchronous: bool) -> None:
        self._post_with_timeout = post_with_timeout_async if asynchronous else post_with_timeout
        self._sdk = sdk
        self._connection = connection
        self._client: Any = connection.client
        self._stream_class = stream_class
        self._rewrites_body = sdk.detect_platform(connection.client) in sdk.body_rewriting_platforms
        self._encoder = IncrementalJsonEncoder()

    def post(self, body: JSON, *, stream: bool) -> Any:
        """Send `body` through the client's `post` method, as `HttpRequestSender.post` specifies."""
        fields, codec_headers = _split_fields_and_headers(self._sdk, body, stream=stream)
        list_headers = self._sdk.list_headers
        # The client adds its other default headers itself.
        client_list_headers = select_headers(list_headers, self._client.default_headers)
        headers = merge_headers(client_list_headers, self._connection.headers, codec_headers, list_headers=list_headers)
        options: JSON = {"headers": headers, "max_retries": 0, "follow_redirects": False}
        if self._connection.timeout:
            options["timeout"] = self._connection.timeout
        payload = {"body": fields} if self._rewrites_body else {"content": self._encoder.encode(fields)}
        # `stream=True` only prevents the SDK from reading the response. The body's `stream` field controls the server.
        arguments = {"cast_to": object, "options": options, "stream": True, "stream_cls": self._stream_class}
        post = functools.partial(self._client.post, self._sdk.path, **arguments, **payload)
        return self._post_with_timeout(post, self._connection.timeout) if self._connection.timeout else post()


def _split_fields_and_headers(sdk: RawPostSdk, body: JSON, *, stream: bool) -> tuple[JSON, Mapping[str, str]]:
    """Split `body`, the keyword arguments of the SDK's typed method, into JSON fields and HTTP headers."""
    fields = dict(body)
    headers = fields.pop("extra_headers", {})
    for argument, header in sdk.header_arguments.items():
        if (value := fields.pop(argument, None)) is not None:
            headers = {header: str(value), **headers}
    fields |= fields.pop("extra_body", {})
    if stream:
        fields["stream"] = True
    return fields, headers
