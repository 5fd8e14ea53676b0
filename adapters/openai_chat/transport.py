"""The HTTP transport configuration for Chat Completions, which shares the Responses API's SDK and credentials."""

from dataclasses import replace

from harness.plugin import JSON, Connection, Transport

from ..http.transport import HttpTransport
from ..openai import transport as responses

VENDOR = replace(
    responses.VENDOR,
    platform_by_domain={**responses.VENDOR.platform_by_domain, "openrouter.ai": "openrouter"},
    allows_keyless_gateways=True,
)
SDK = replace(responses.SDK, path="/chat/completions", body_rewriting_platforms=("azure",))


def make_transport(connection: Connection) -> Transport:
    """Return a Chat Completions transport for `connection`."""
    return HttpTransport(
        connection,
        VENDOR,
        SDK,
        get_max_tokens=_get_max_tokens,
        is_keep_alive=_is_keep_alive,
        optional_stream_fields=("stream_options",),
    )


def _get_max_tokens(body: JSON) -> object:
    return body.get("max_completion_tokens") or body.get("max_tokens")


def _is_keep_alive(chunk: JSON) -> bool:
    """Return whether `chunk` is empty. This API has no keep-alive event, so servers send empty chunks instead."""
    for choice in chunk.get("choices") or ():
        delta = choice.get("delta") or {}
        if choice.get("finish_reason") or any(value for key, value in delta.items() if key != "role"):
            return False
    return True
