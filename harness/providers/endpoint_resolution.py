"""Resolves a provider name and connection settings to an adapter, an address and an API key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from typing_extensions import override

from harness.model.content import JSON
from harness.model.errors import AuthenticationError, ConfigError, format_choice_hint
from harness.planning.models.servers import CompatibleServer, parse_address
from harness.planning.models.table import Deployment, ModelTable
from harness.providers.adapter import Adapter
from harness.providers.plugin_registry import PluginRegistry
from harness.providers.transport import Connection, Transport

PLACEHOLDER_API_KEY = "unused"
"""Sent to a server that has no API key. Without it, an SDK would send its own vendor's key from the environment."""


@dataclass(frozen=True)
class ResolvedEndpoint:
    """An adapter and its transport, with their deployment and `address` (the host and optional port)."""

    adapter: Adapter
    transport: Transport
    deployment: Deployment
    address: str


def resolve_endpoint(
    provider: str, model: str, connection: Connection, plugins: PluginRegistry, table: ModelTable
) -> ResolvedEndpoint:
    """Resolve `provider`, which names an adapter or a compatible server, to the endpoint that serves `model`."""
    server = table.servers.get(provider)
    if server is None or provider in plugins.providers:
        return _resolve_adapter_endpoint(plugins.get_provider(provider), model, connection, table)

    if connection.client is None:
        url = server.build_api_url(connection.base_url or server.get_default_url(), model)
        connection = replace(connection, base_url=url)
    adapter_class = plugins.get_provider(server.select_route(model).api)
    _, address = adapter_class(model, connection).make_transport().locate()
    platform = connection.platform or ("direct" if server.is_trusted_address(address) else "gateway")
    _check_platform(provider, platform, server.platforms)
    return _resolve_server_endpoint(
        adapter_class, model, connection, server, table.resolve_deployment(provider, model, platform), address
    )


def _resolve_adapter_endpoint(
    adapter_class: type[Adapter], model: str, connection: Connection, table: ModelTable
) -> ResolvedEndpoint:
    """Resolve an adapter's endpoint. Its host or `connection.platform` may identify a compatible server."""
    adapter = adapter_class(model, connection)
    transport = adapter.make_transport()
    detected, address = transport.locate()
    servers = {name: server for name, server in table.servers.items() if server.api == adapter.name}
    platform = connection.platform or detected
    _check_platform(adapter.name, platform, [*adapter.platforms, *servers])

    detectable = (candidate for candidate in servers.values() if candidate.is_detected_by_host)
    server = servers.get(platform) or next((found for found in detectable if found.is_identified_by(address)), None)
    if server is None:
        return ResolvedEndpoint(adapter, transport, Deployment(adapter.name, platform), address)
    if detected == "direct" and connection.client is None:
        # Only `platform` identifies the server. Use its URL, so that its key is not sent to the adapter's vendor.
        connection = replace(connection, base_url=server.get_default_url())
        address = parse_address(server.get_default_url())
    deployment = Deployment(adapter.name, platform, server, trusted=True)
    return _resolve_server_endpoint(adapter_class, model, connection, server, deployment, address)


def _resolve_server_endpoint(
    adapter_class: type[Adapter],
    model: str,
    connection: Connection,
    server: CompatibleServer,
    deployment: Deployment,
    address: str,
) -> ResolvedEndpoint:
    key = connection.api_key
    if not key and deployment.trusted:
        key = server.read_api_key()
    if connection.client is None:
        # Clear `platform`, so that the transport does not trust this host as its own vendor's.
        connection = replace(connection, api_key=key or PLACEHOLDER_API_KEY, platform=None)

    adapter = adapter_class(model, connection)
    transport = adapter.make_transport()
    needs_key = deployment.trusted and server.key_variable and not server.key_optional
    if needs_key and not key and connection.client is None:
        error_message = (
            f"{model} on {server.provider} requires an API key. Set {server.key_variable[0]}, or pass api_key=."
        )
        transport = _MissingKeyTransport(connection, error_message)
    return ResolvedEndpoint(adapter, transport, deployment, address)


def _check_platform(provider: str, platform: str, platforms: Sequence[str]) -> None:
    if platform not in platforms:
        raise ConfigError(
            f"The provider {provider!r} has no platform {platform!r}. {format_choice_hint(platform, platforms)}"
        )


class _MissingKeyTransport(Transport):
    """Raises `AuthenticationError` on first use. The error is deferred because a `Conversation` needs no API key."""

    def __init__(self, connection: Connection, error_message: str) -> None:
        self.connection = connection
        self._error_message = error_message

    @override
    def connect(self, *, asynchronous: bool) -> None:
        raise AuthenticationError(self._error_message)

    @override
    def send(self, body: JSON) -> JSON:
        raise AuthenticationError(self._error_message)
