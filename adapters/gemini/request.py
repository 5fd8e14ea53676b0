"""Builds an Interactions API request body, including its generation config and tool choice."""

from harness.plugin import JSON, Request, merge


def build_request_body(model: str, request: Request) -> JSON:
    """Return the keyword arguments of `interactions.create` for `request`."""
    settings = request.settings
    # By default the SDK continues a long reply with further requests, whose usage would not be recorded.
    body: JSON = {"model": model, "store": False, "automatic_continuation": False}
    if request.tools:
        body["tools"] = request.tools
    if settings.system:
        body["system_instruction"] = settings.system
    if config := _render_generation_config(request):
        body["generation_config"] = config

    steps = request.items
    if request.paused:
        # A continuation repeats the input that started the turn, and its token represents the partial reply.
        steps = steps[: request.end]
        if request.paused.token:
            body["continuation_token"] = request.paused.token
    if settings.platform != "vertex":
        body["api_version"] = "v1beta"  # Tool changes and tool search are preview features.
    return {**merge(body, settings.options), "input": steps}


def _render_generation_config(request: Request) -> JSON:
    config: JSON = {}
    if request.effort:
        config["thinking_level"] = request.effort
    if request.settings.max_tokens:
        config["max_output_tokens"] = request.settings.max_tokens
    # The API rejects `tool_choice` in a request that has no function tool.
    choice = _render_tool_choice(request)
    if choice and any(tool["type"] == "function" for tool in request.tools):
        config["tool_choice"] = choice
    return config


def _render_tool_choice(request: Request) -> JSON | str | None:
    """Return `tool_choice`, which applies only to top-level functions, not to hosted or appended tools."""
    is_required = request.choice == "required"
    if request.choice == "none":
        return "none"
    if not request.allowed:
        return "any" if is_required else None
    functions = [tool.wire for tool in request.allowed if not tool.hosted]
    if functions:
        # The "validated" mode accepts an allow-list and still permits a text reply.
        return {"allowed_tools": {"mode": "any" if is_required else "validated", "tools": functions}}
    return None if is_required else "none"
