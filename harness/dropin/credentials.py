"""Finds the credentials in a request, so that they can be hashed and redacted from records."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

REDACTED = "[redacted]"
_SECRET_NAME = re.compile(r"auth|api[-_]?key|^key$|subscription-key|token$|secret|password|cookie", re.IGNORECASE)
_PATH_TOKEN = re.compile(r"(?<=/harness-token/)[^/]+")
_ACCOUNT_NAME = re.compile(r"organization|project|workspace")
_SCHEMA_NAME = re.compile(r"^(parameters|properties)$|schema$", re.IGNORECASE)


def find_secrets(url: str, headers: Mapping[str, str]) -> list[str]:
    """Return the sorted credentials in the user info and query of `url`, and in `headers`."""
    parts = urlsplit(url)
    pairs = [*parse_qsl(parts.query), *headers.items()]
    # A load balancer's cookie changes within a conversation, so it must not be part of the client's identity.
    found = [value.rpartition(" ")[2] for name, value in pairs if _SECRET_NAME.search(name) and name != "cookie"]
    return sorted([*found, parts.username or "", parts.password or ""])


def find_account_ids(headers: Mapping[str, str]) -> list[str]:
    """Return the values in `headers` that select an organization, project or workspace of an API key."""
    return sorted(value for name, value in headers.items() if _ACCOUNT_NAME.search(name))


def has_body_signature(headers: Mapping[str, str]) -> bool:
    """Return whether `headers` has an AWS signature, which any change to the body would invalidate."""
    return headers.get("authorization", "").startswith("AWS4-")


def sanitize_url(url: str) -> str:
    """Return `url` without its user, password, query and fragment, and with a proxy's access token redacted."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{_PATH_TOKEN.sub(REDACTED, parts.path)}"


def redact_settings(value: Any, name: str = "", *, is_secret: bool = False) -> Any:
    """Return `value` without the credentials of hosted tools: tokens, headers and URL paths.

    `name` is the key of `value` in its parent. `is_secret` is true below a key that names a secret, where every string
    is redacted.
    """
    if not is_secret and _SCHEMA_NAME.search(name):
        return value
    is_secret = is_secret or name.lower().endswith("headers") or bool(_SECRET_NAME.search(name))
    if isinstance(value, list):
        return [redact_settings(member, is_secret=is_secret) for member in value]
    if isinstance(value, dict):
        return {key: redact_settings(member, key, is_secret=is_secret) for key, member in value.items()}
    if not isinstance(value, str):
        return value
    if is_secret:
        return REDACTED
    try:
        return get_origin(value) if name.lower().endswith("url") else value
    except ValueError:
        return REDACTED


def redact_tool_lists(value: Any) -> Any:
    """Return the response or history `value`, with `redact_settings` applied to each `tools` field only."""
    if isinstance(value, list):
        return [redact_tool_lists(member) for member in value]
    if not isinstance(value, dict):
        return value
    lists = {name: redact_tool_lists(member) for name, member in value.items() if isinstance(member, list)}
    return value | lists | ({"tools": redact_settings(value["tools"])} if "tools" in value else {})


def get_origin(url: str) -> str:
    """Return the scheme, host and port of `url`."""
    parts = urlsplit(sanitize_url(url))
    return f"{parts.scheme}://{parts.netloc}"
