"""The validation rules and extensions by which OpenAI-compatible Chat Completions servers differ from OpenAI."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from ..prompt import Json
from ..request import VendorError

SERVER_HEADER = "x-harness-server"
DialectCheck = Callable[[Json], Iterator[VendorError]]


@dataclass(frozen=True)
class ChatServerDialect:
    """The behaviour of one server.

    Attributes:
        model_pattern: Matches the model ids that select this dialect when `SERVER_HEADER` is absent.
        checks: The server's additional request validation.
        reasoning_field: The message field that contains reasoning.
        pdf_part_types: The content part types that can contain a PDF.
        has_short_call_ids: Whether generated call ids are nine alphanumeric characters.
        tool_message_roles: The roles of the messages whose `tools` field adds tools. On other messages it is ignored.
        reference_key: The key with which a `tool_reference` names a deferred tool, if a tool result can load one.
        renders_template_tools: Whether `chat_template_kwargs.tools` replaces `tools` in the prompt.
        has_tool_grammar: Whether a grammar limits calls to `tools`. If that is empty, calls are returned as text.
        server_header: The value of the Server response header.
        always_streams_usage: Whether a stream reports usage without `stream_options.include_usage`.
        cache_step_tokens: Cache reads are rounded down to a multiple of this value.
        affinity_header: The header whose value selects a cache shard. A request without it always misses.
        cache_ttls: The seconds for each value of `prompt_cache_options.ttl`. The first entry is the default.
        template_overrides: The attributes that depend on a self-hosted model's template, keyed by a model id pattern.
    """

    model_pattern: str | None = None
    checks: tuple[DialectCheck, ...] = ()
    reasoning_field: str = "reasoning_content"
    pdf_part_types: tuple[str, ...] = ()
    has_short_call_ids: bool = False
    tool_message_roles: tuple[str, ...] = ()
    reference_key: str | None = None
    renders_template_tools: bool = False
    has_tool_grammar: bool = False
    server_header: str = "uvicorn"
    always_streams_usage: bool = False
    cache_step_tokens: int = 1
    affinity_header: str | None = None
    cache_ttls: Mapping[str, int] | None = None
    template_overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def _iter_assistant_messages(body: Json) -> Iterator[tuple[int, Json]]:
    for index, message in enumerate(body["messages"]):
        if message["role"] == "assistant":
            yield index, message


def _create_field_check(*extra_fields: str) -> DialectCheck:
    """Create a check that rejects unknown assistant message fields, as Groq, Cerebras and Mistral do."""
    allowed_fields = {"role", "content", "name", "tool_calls", *extra_fields}

    def check_fields(body: Json) -> Iterator[VendorError]:
        for index, message in _iter_assistant_messages(body):
            for name in sorted(message.keys() - allowed_fields):
                yield VendorError(f"'messages.{index}' : property '{name}' is unsupported")

    return check_fields


def _check_mistral_role_order(body: Json) -> Iterator[VendorError]:
    roles = [message["role"] for message in body["messages"]]
    for previous_role, role in pairwise(roles):
        if (previous_role == "tool" and role in ("user", "system")) or (previous_role, role) == ("assistant", "system"):
            yield VendorError(f"Unexpected role '{role}' after role '{previous_role}'", "3230")
    if roles[-1] not in ("user", "tool"):
        yield VendorError(f"Expected last role User or Tool for serving but got {roles[-1]}", "3230")


def _check_mistral_call_ids(body: Json) -> Iterator[VendorError]:
    for _, message in _iter_assistant_messages(body):
        for call in message.get("tool_calls") or ():
            if not re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]):
                yield VendorError(
                    f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.", "3280"
                )


def _check_mistral_stream_options(body: Json) -> Iterator[VendorError]:
    if "stream_options" in body:
        yield VendorError("body.stream_options.include_usage: Extra inputs are not permitted", status=422)


def _check_deepseek_reasoning(body: Json) -> Iterator[VendorError]:
    """Require `reasoning_content` in each message with tool calls after the last user message."""
    user_turns = [index for index, message in enumerate(body["messages"]) if message["role"] == "user"]
    turn_start = max(user_turns, default=0)
    for index, message in _iter_assistant_messages(body):
        if index > turn_start and message.get("tool_calls") and message.get("reasoning_content") is None:
            yield VendorError("The `reasoning_content` in the thinking mode must be passed back to the API.")


def _check_deepseek_tool_choice(body: Json) -> Iterator[VendorError]:
    is_thinking = body["model"] != "deepseek-chat" and body.get("thinking") != {"type": "disabled"}
    if is_thinking and body.get("tool_choice", "auto") not in ("auto", "none"):
        yield VendorError("Thinking mode does not support this tool_choice")


def _check_kimi_tool_choice(body: Json) -> Iterator[VendorError]:
    choice = body.get("tool_choice")
    if isinstance(choice, dict):
        yield VendorError("tool_choice 'specified' is incompatible with thinking enabled")
    if choice == "required" and not body["model"].startswith("kimi-k3"):
        yield VendorError("tool_choice 'required' is incompatible with thinking enabled")


def _check_kimi_reasoning(body: Json) -> Iterator[VendorError]:
    for index, message in _iter_assistant_messages(body):
        if message.get("tool_calls") and not message.get("reasoning_content"):
            reason = "thinking is enabled but reasoning_content is missing in assistant tool call message"
            yield VendorError(f"{reason} at index {index}")


def _check_kimi_tool_messages(body: Json) -> Iterator[VendorError]:
    for index, message in enumerate(body["messages"]):
        if "tools" in message and ("content" in message or not message["tools"]):
            yield VendorError(f"messages.{index}: a message with tools needs at least one, and no content")


def _check_kimi_schemas(body: Json) -> Iterator[VendorError]:
    for container in (body, *body["messages"]):
        for tool in container.get("tools") or ():
            for reason in _iter_kimi_schema_errors(tool["function"].get("parameters") or {}):
                yield VendorError(f"tools.function.parameters is not a valid moonshot flavored json schema: {reason}")


def _iter_kimi_schema_errors(schema: Json) -> Iterator[str]:
    if "$ref" in schema and len(schema) > 1:
        yield "$ref must stand alone"
    if "anyOf" in schema and "type" in schema:
        yield "when using anyOf, type should be defined in anyOf items instead of the parent schema"
    if "enum" in schema and "type" not in schema:
        yield "type is not defined"
    if not isinstance(schema.get("items", {}), dict):
        yield "items must be an object"
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for child in (*children, schema.get("items")):
        if isinstance(child, dict):
            yield from _iter_kimi_schema_errors(child)


def _check_template_arguments(body: Json) -> Iterator[VendorError]:
    """Require the arguments of earlier calls to be JSON objects, because the chat template parses them."""
    for _, message in _iter_assistant_messages(body):
        for call in message.get("tool_calls") or ():
            if not call["function"]["arguments"].lstrip().startswith("{"):
                yield VendorError("invalid tool call arguments")


def _check_sglang_tools(body: Json) -> Iterator[VendorError]:
    message_tools = [tool for message in body["messages"] for tool in message.get("tools") or ()]
    names = [tool["function"]["name"] for tool in (*(body.get("tools") or ()), *message_tools)]
    if message_tools and len(names) != len(set(names)):
        yield VendorError("Tool names must be unique across request and message tools.")
    if "tools" in (body.get("chat_template_kwargs") or {}):
        yield VendorError("apply_chat_template() got multiple values for keyword argument 'tools'")


def _check_developer_content(body: Json) -> Iterator[VendorError]:
    if any(message["role"] == "developer" and not message.get("content") for message in body["messages"]):
        yield VendorError("Invalid message for role `developer`")


OPENAI_DIALECT = ChatServerDialect(pdf_part_types=("file",))
DIALECTS = {
    "baseten": ChatServerDialect(r"(deepseek-ai|zai-org)/", reference_key="tool_name", cache_step_tokens=256),
    "cerebras": ChatServerDialect(checks=(_create_field_check("reasoning"),), reasoning_field="reasoning"),
    "deepseek": ChatServerDialect(
        r"deepseek-", (_check_deepseek_reasoning, _check_deepseek_tool_choice), cache_step_tokens=64
    ),
    "fireworks": ChatServerDialect(r"accounts/fireworks/", affinity_header="x-session-affinity"),
    "groq": ChatServerDialect(
        checks=(_create_field_check("reasoning"),), reasoning_field="reasoning", cache_step_tokens=256
    ),
    "kimi": ChatServerDialect(
        r"kimi-",
        (_check_kimi_reasoning, _check_kimi_schemas, _check_kimi_tool_choice, _check_kimi_tool_messages),
        tool_message_roles=("system",),
        cache_ttls={"5m": 300, "1h": 3600},
    ),
    "llama-cpp": ChatServerDialect(renders_template_tools=True, has_tool_grammar=True, server_header="llama.cpp"),
    "mistral": ChatServerDialect(
        r"(mistral|magistral|ministral|codestral|devstral)-\w*-?latest",
        (
            _check_mistral_role_order,
            _check_mistral_call_ids,
            _check_mistral_stream_options,
            _create_field_check("prefix"),
        ),
        reasoning_field="content",
        pdf_part_types=("document_url",),
        has_short_call_ids=True,
        always_streams_usage=True,
    ),
    "ollama": ChatServerDialect(checks=(_check_template_arguments,), reasoning_field="reasoning"),
    "openrouter": ChatServerDialect(r"anthropic/", reasoning_field="reasoning", pdf_part_types=("file",)),
    "sglang": ChatServerDialect(
        checks=(_check_sglang_tools,),
        template_overrides={
            "deepseek-v4": {
                "tool_message_roles": ("system", "developer"),
                "checks": (_check_sglang_tools, _check_developer_content),
            },
            "kimi-k3": {"tool_message_roles": ("system", "developer")},
            "glm-5": {"reference_key": "name"},
        },
    ),
    "vllm": ChatServerDialect(
        reasoning_field="reasoning",
        renders_template_tools=True,
        cache_step_tokens=16,
        template_overrides={
            "deepseek-v4": {"tool_message_roles": ("developer",), "checks": (_check_developer_content,)},
            "glm-5": {"reference_key": "name"},
        },
    ),
    "xai": ChatServerDialect(r"grok-", affinity_header="x-grok-conv-id"),
}


def select_dialect(model: str, headers: dict[str, str]) -> ChatServerDialect:
    """Return the dialect that `SERVER_HEADER` names or, if that header is absent, the one that matches `model`."""
    if name := headers.get(SERVER_HEADER):
        dialect = DIALECTS.get(name, OPENAI_DIALECT)
        for pattern, overrides in dialect.template_overrides.items():
            if re.search(pattern, model, re.IGNORECASE):
                return replace(dialect, **overrides)
        return dialect
    for dialect in DIALECTS.values():
        if dialect.model_pattern and re.match(dialect.model_pattern, model):
            return dialect
    return OPENAI_DIALECT
