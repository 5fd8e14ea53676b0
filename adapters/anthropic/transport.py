"""The HTTP transport configuration for the Messages API."""

import re

from harness.plugin import JSON, Connection, Transport

from ..http.endpoint import VendorConfig
from ..http.sdk_senders import RawPostSdk
from ..http.transport import HttpTransport

VENDOR = VendorConfig(
    default_base_url="https://api.anthropic.com",
    url_variable="ANTHROPIC_BASE_URL",
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    trusted_platforms=("direct", "bedrock", "bedrock-mantle", "vertex", "foundry"),
    platform_by_domain={
        "api.anthropic.com": "direct",
        "services.ai.azure.com": "foundry",
        "cognitiveservices.azure.com": "foundry",
    },
)
SDK = RawPostSdk(
    package="anthropic",
    client_class="Anthropic",
    path="/v1/messages",
    platform_by_class_name={
        "BedrockMantle": "bedrock-mantle",
        "Bedrock": "bedrock",
        "Vertex": "vertex",
        "Foundry": "foundry",
        "AnthropicAWS": "direct",
        "GoogleCloud": "direct",
    },
    headers_variable="ANTHROPIC_CUSTOM_HEADERS",
    account_attributes=("auth_token",),
    list_headers=("anthropic-beta",),
    body_rewriting_platforms=("bedrock", "bedrock-mantle", "vertex"),
    header_arguments={"workspace_id": "anthropic-workspace-id", "user_profile_id": "anthropic-user-profile-id"},
    key_headers={"foundry": ("x-api-key", "api-key")},
)
_CLOUD_HOST_PATTERNS = {
    "vertex": re.compile(r"([\w-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com"),
    "bedrock": re.compile(r"([\w-]+\.)?bedrock-runtime(-fips)?\.[\w-]+(\.vpce)?\.amazonaws\.com"),
    "bedrock-mantle": re.compile(r"bedrock-mantle\.[\w-]+\.api\.aws"),
}


def detect_cloud_platform(host: str) -> str | None:
    """Return the platform of a cloud `host`, or None. A session detects these platforms by its client's class."""
    return next((platform for platform, pattern in _CLOUD_HOST_PATTERNS.items() if pattern.fullmatch(host)), None)


def make_transport(connection: Connection) -> Transport:
    """Return a Messages API transport for `connection`."""
    return HttpTransport(connection, VENDOR, SDK, get_max_tokens=_get_max_tokens, is_keep_alive=_is_keep_alive)


def _get_max_tokens(body: JSON) -> object:
    return body.get("max_tokens")


def _is_keep_alive(chunk: JSON) -> bool:
    return chunk.get("type") == "ping"
