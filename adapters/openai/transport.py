"""The HTTP transport configuration for the Responses API."""

from harness.plugin import JSON, Connection, Transport

from ..http.endpoint import VendorConfig
from ..http.sdk_senders import RawPostSdk
from ..http.transport import HttpTransport

VENDOR = VendorConfig(
    default_base_url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    trusted_platforms=("direct", "azure"),
    platform_by_domain={
        "api.openai.com": "direct",
        "openai.azure.com": "azure",
        "services.ai.azure.com": "azure",
        "cognitiveservices.azure.com": "azure",
    },
)
SDK = RawPostSdk(
    package="openai",
    client_class="OpenAI",
    path="/responses",
    platform_by_class_name={"Azure": "azure"},
    headers_variable="OPENAI_CUSTOM_HEADERS",
    account_attributes=("organization", "project", "admin_api_key"),
)
KEEP_ALIVE_EVENT_TYPES = ("keepalive", "ping", "response.in_progress", "response.queued")


def make_transport(connection: Connection) -> Transport:
    """Return a Responses API transport for `connection`."""
    return HttpTransport(connection, VENDOR, SDK, get_max_tokens=_get_max_tokens, is_keep_alive=_is_keep_alive)


def _get_max_tokens(body: JSON) -> object:
    return body.get("max_output_tokens")


def _is_keep_alive(chunk: JSON) -> bool:
    return chunk.get("type") in KEEP_ALIVE_EVENT_TYPES
