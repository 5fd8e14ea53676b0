"""Selection of the API and the platform for a request, by its URL path or by its body."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from . import models
from .anthropic import MESSAGES_API
from .gemini import GENERATE_CONTENT_API, INTERACTIONS_API
from .handler import SimulatedApi, VendorRequestHandler
from .openai import CHAT_API, RESPONSES_API
from .prompt import Json, Prompt
from .request import VendorError, VendorRequest

# Each route is a pattern for the end of the path, an API and a platform. The first match is used.
_ROUTES: list[tuple[str, SimulatedApi[Any], str]] = [
    (r"/model/(?P<model>.+)/invoke(?P<stream>-with-response-stream)?", MESSAGES_API, "bedrock"),
    (r"/anthropic/models/(?P<count>count-tokens):rawPredict", MESSAGES_API, "vertex"),
    (r"/anthropic/models/(?P<model>.+):(rawPredict|(?P<stream>streamRawPredict))", MESSAGES_API, "vertex"),
    (r"/anthropic/v1/messages(?P<count>/count_tokens)?", MESSAGES_API, "foundry"),
    (r"/messages(?P<count>/count_tokens)?", MESSAGES_API, "direct"),
    (r"/(openai(/v1)?|deployments/[^/]+)/responses", RESPONSES_API, "azure"),
    (r"/responses(?P<count>/input_tokens)?", RESPONSES_API, "direct"),
    (r"/(openai(/v1)?|deployments/[^/]+)/chat/completions", CHAT_API, "azure"),
    (r"/chat/completions", CHAT_API, "direct"),
    (r"/locations/[^/]+/interactions", INTERACTIONS_API, "vertex"),
    (r"/interactions", INTERACTIONS_API, "direct"),
    (
        r"/models/(?P<model>.+):(generateContent|(?P<stream>streamGenerateContent)|(?P<count>countTokens))",
        GENERATE_CONTENT_API,
        "direct",
    ),
]
_COMPILED_ROUTES = [(re.compile(f"{pattern}/?$"), api, platform) for pattern, api, platform in _ROUTES]
_APIS_BY_NAME = {api.name: api for _, api, _ in _ROUTES}


def route_request(path: str, body: Json, **request_fields: Any) -> VendorRequestHandler | None:
    """Create the handler for a request.

    Args:
        path: The URL path.
        body: The JSON body.
        **request_fields: Additional fields of `VendorRequest`, such as `headers` and `check`.

    Returns:
        The handler, or None if no route matches `path`.
    """
    for pattern, api, platform in _COMPILED_ROUTES:
        if match := pattern.search(path):
            groups = match.groupdict()
            model = groups.get("model") or str(body.get("model") or "")
            if api is MESSAGES_API and platform != "bedrock" and model.startswith("anthropic."):
                platform = "bedrock-mantle"
            request = VendorRequest(
                body,
                model,
                platform=platform,
                stream=bool(groups.get("stream") or body.get("stream")),
                is_token_count=bool(groups.get("count")),
                is_v1beta="/v1beta" in path,
                **request_fields,
            )
            return VendorRequestHandler(api, request)
    return None


def detect_api(body: Json) -> str:
    """Return the name of the API whose format `body` has. Raise `ValueError` if it contains no conversation."""
    vendor = models.detect_vendor(str(body.get("model")))
    if "contents" in body:
        return "gemini-generate"
    if "input" in body:
        return "gemini" if vendor == "gemini" or body.keys() & {"generation_config", "system_instruction"} else "openai"
    if "messages" not in body:
        raise ValueError("the request body has none of the fields 'messages', 'input' and 'contents'")
    tools = body.get("tools") or ()
    if body.keys() & {"system", "anthropic_version"} or any("input_schema" in tool for tool in tools):
        return "anthropic"
    roles = [message["role"] for message in body["messages"]]
    has_chat_roles = roles[:1] == ["system"] or "tool" in roles or "developer" in roles
    has_chat_tools = any("function" in tool for tool in tools)
    if vendor == "anthropic" and not has_chat_roles and not has_chat_tools:
        return "anthropic"
    return "openai-chat"


def read_prompt(
    body: Json,
    api: str | None = None,
    *,
    model: str | None = None,
    headers: Mapping[str, str] | None = None,
    check: bool = False,
) -> Prompt:
    """Parse a request body without starting a server.

    Args:
        body: The JSON request body.
        api: "anthropic", "openai", "openai-chat", "gemini" or "gemini-generate". By default it is detected from `body`.
        model: The model id, for a body that has none because the URL contained it.
        headers: The HTTP request headers.
        check: Whether to apply the vendor's validation rules.

    Returns:
        The parsed prompt.

    Raises:
        ValueError: `api` is unknown, `body` is not a request, or `check` is set and the vendor would reject `body`.
    """
    try:
        api = api or detect_api(body)
        model_id = str(body.get("model") or model or "")
        models.check_api_name(api)
        lowercase_headers = {name.lower(): value for name, value in (headers or {}).items()}
        request = VendorRequest(body, model_id, lowercase_headers, check=check)
        return VendorRequestHandler(_APIS_BY_NAME[api], request).parse_request()
    except VendorError as error:
        raise ValueError(error.message) from error
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"the request's messages or tools do not have the expected shape ({error!r})") from error
