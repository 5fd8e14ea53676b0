"""The HTTP transport configuration for the Interactions API."""

from typing import Any

from harness import ConfigError
from harness.plugin import JSON, Connection, Transport

from ..http.endpoint import HttpEndpoint, VendorConfig
from ..http.sdk import HttpRequestSender, SdkClientConfig
from ..http.transport import HttpTransport

VENDOR = VendorConfig(
    default_base_url="https://generativelanguage.googleapis.com",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    trusted_platforms=("direct", "vertex"),
    platform_by_domain={"generativelanguage.googleapis.com": "direct"},
)


def make_transport(connection: Connection) -> Transport:
    """Return an Interactions API transport for `connection`."""
    return HttpTransport(connection, VENDOR, GeminiSdk(), get_max_tokens=_get_max_tokens, is_keep_alive=_is_keep_alive)


class GeminiSdk:
    """The `VendorSdk` for google-genai."""

    def inspect_client(self, client: Any) -> SdkClientConfig:
        """Return the configuration of a user-supplied `client`."""
        if not _is_genai_client(client):
            return SdkClientConfig()
        configuration = client.interactions.sdk_configuration
        return SdkClientConfig(
            url=configuration.get_server_details()[0],
            platform="vertex" if client.vertexai else None,
            max_retries=configuration.retry_config.max_retries,
            credentials=(getattr(configuration.security, "api_key", None),),
        )

    def create_sender(self, endpoint: HttpEndpoint, *, asynchronous: bool) -> HttpRequestSender:
        """Return a sender that uses `endpoint.connection.client`, or a shared client if that is None."""
        from . import sender  # Imported lazily, since httpx2 and the SDK are slow to import.

        client = endpoint.connection.client
        if client is None:
            return sender.create_owned_sender(endpoint, asynchronous=asynchronous)
        if not _is_genai_client(client):
            raise ConfigError(f"client must be a google.genai.Client for this model, not {type(client).__name__}.")
        return sender.create_user_client_sender(endpoint.connection, asynchronous=asynchronous)


def _is_genai_client(client: Any) -> bool:
    return hasattr(client, "aio")


def _get_max_tokens(body: JSON) -> object:
    return (body.get("generation_config") or {}).get("max_output_tokens")


def _is_keep_alive(chunk: JSON) -> bool:
    return chunk.get("event_type") in (None, "ping", "interaction.status_update")
