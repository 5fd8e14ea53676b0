"""The vendor-neutral history types: alternating `Input` and `Reply`, and the tool definitions that they refer to."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from harness.model import schemas
from harness.model.content import JSON, Media, Part, Prompt, text_of
from harness.model.storage_keys import stored_as
from harness.model.usage import UNKNOWN_USAGE, Usage

Stop = Literal["end", "length", "pause", "refusal", "window", "cancelled"]
ResultStatus = Literal["ok", "error", "refused", "not_started", "interrupted"]
Role = Literal["user", "assistant", "tool"]
MAX_ARGUMENT_DEPTH = 64


@dataclass(frozen=True)
class Definition:
    """A tool's definition, as it is sent to the model.

    Attributes:
        name: The application's name for the tool.
        wire: The name in requests, which every vendor accepts.
        description: The description for the model.
        parameters: The JSON Schema of the arguments. Send `schema` instead.
        hosted: The configuration of a tool that the vendor executes, or None for a function.
        strict: Whether the vendor should enforce the schema, where it supports that.
        group: The name of the tool's toolset, if any. It is ignored in comparisons.
        destructive: Whether the tool is offered only explicitly. It is ignored in comparisons.
        from_client: Whether it defines a `ClientDefinedTool`. It is ignored in comparisons.
    """

    name: str = field(metadata=stored_as("name"))
    wire: str = field(metadata=stored_as("wire"))
    description: str = field(default="", metadata=stored_as("description"))
    parameters: JSON = field(default_factory=dict, metadata=stored_as("parameters"))
    hosted: JSON | None = field(default=None, metadata=stored_as("hosted"))
    strict: bool = field(default=False, metadata=stored_as("strict"))
    group: str | None = field(default=None, compare=False, metadata=stored_as("group"))
    destructive: bool = field(default=False, compare=False, metadata=stored_as("destructive"))
    from_client: bool = field(default=False, compare=False, metadata=stored_as("from_client"))

    @cached_property
    def schema(self) -> JSON:
        """`parameters` with a plain object at the root, as vendors require."""
        return schemas.portable(self.parameters)

    @cached_property
    def parameters_json(self) -> str:
        """`parameters` as JSON text, for use as a cache key."""
        return json.dumps(self.parameters)

    @cached_property
    def size(self) -> int:
        """The approximate size of the definition in a prompt, in bytes."""
        return len(json.dumps([self.wire, self.description, self.parameters], separators=(",", ":")))


@dataclass(frozen=True, slots=True)
class Call:
    """The model's request to run a tool.

    Attributes:
        id: The call's id, which its result refers to.
        name: The tool's name.
        arguments: The parsed arguments. They are empty if `problem` is set.
        problem: The reason that the arguments could not be parsed, or None.
        awaits_result: In `pending`, True if the call awaits `submit_result()`, and False if it awaits approval.
    """

    id: str = field(metadata=stored_as("id"))
    name: str = field(metadata=stored_as("name"))
    arguments: JSON = field(default_factory=dict, metadata=stored_as("arguments"))
    problem: str | None = field(default=None, metadata=stored_as("problem"))
    awaits_result: bool = field(default=False, compare=False, metadata=stored_as("awaits_result"))

    @classmethod
    def parse(cls, id: object, name: object, arguments: object) -> "Call":
        """Create a call from the unvalidated fields of a response.

        Args:
            id: The call's id. A non-string becomes "".
            name: The tool's name. A non-string becomes "".
            arguments: A dict, JSON text or None.

        Returns:
            The call. If `arguments` is not a JSON object or is nested too deeply, `problem` has the reason.
        """
        id = id if isinstance(id, str) else ""
        name = name if isinstance(name, str) else ""
        try:
            if isinstance(arguments, str):
                arguments = json.loads(arguments.strip() or "{}", parse_constant=_reject_json_constant)
        except (ValueError, RecursionError) as error:
            return cls(id, name, problem=f"they are not valid JSON ({error})")
        if arguments is not None and not isinstance(arguments, dict):
            return cls(id, name, problem="they must be a JSON object")
        if _exceeds_max_depth(arguments):
            return cls(id, name, problem=f"they nest deeper than {MAX_ARGUMENT_DEPTH} levels")
        return cls(id, name, arguments or {})


def _reject_json_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")


def _exceeds_max_depth(value: Any, depth: int = 0) -> bool:
    if depth > MAX_ARGUMENT_DEPTH:
        return True
    if isinstance(value, dict):
        return any(_exceeds_max_depth(child, depth + 1) for child in value.values())
    if isinstance(value, list):
        return any(_exceeds_max_depth(child, depth + 1) for child in value)
    return False


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The result of a tool call.

    Attributes:
        call: The call that produced it.
        content: The text, images and documents that are sent to the model.
        status: "ok", "error", "refused" (rejected or denied), "not_started" or "interrupted".
        message_id: The id of the result's `Message`. It is ignored in comparisons.
        created_at: The time at which the result was recorded, if known. It is ignored in comparisons.
    """

    call: Call = field(metadata=stored_as("call"))
    content: tuple[Part, ...] = field(metadata=stored_as("content"))
    status: ResultStatus = field(default="ok", metadata=stored_as("status"))
    message_id: str | None = field(default=None, compare=False, metadata=stored_as("message_id"))
    created_at: datetime | None = field(default=None, compare=False, metadata=stored_as("created_at"))

    @property
    def text(self) -> str:
        """The text parts of `content`, joined."""
        return text_of(self.content)

    @property
    def is_error(self) -> bool:
        """Whether `status` is not "ok"."""
        return self.status != "ok"


@dataclass(frozen=True, slots=True)
class Addition:
    """A tool that becomes callable mid-conversation.

    Attributes:
        definition: The tool's definition.
        known: Whether the request already contains this definition, so that its name can refer to it.
    """

    definition: Definition = field(metadata=stored_as("definition"))
    known: bool = field(metadata=stored_as("known"))


@dataclass(frozen=True, slots=True)
class Input:
    """All the content that the client adds between two replies.

    Every provider renders `results`, followed by `content`. The next six fields are empty unless the provider has the
    capability that is named in parentheses.

    Attributes:
        results: The results of the previous reply's calls.
        content: The parts to send in the user role.
        instructions: Mid-conversation system messages (`system_messages`).
        reminders: System messages that the vendor clears at the next turn (`turn_scoped`).
        added: Tools to add with the vendor's native item (`native`).
        removed: Tools to remove with the vendor's native item (`native_removal`).
        revealed: Tools to add as the result of a call to `LOADER` (`reveal`).
        effort: A new reasoning effort (`effort_updates`).
        position: The input's index in the history, for generating stable ids.
    """

    results: tuple[ToolResult, ...] = field(default=(), metadata=stored_as("results"))
    content: tuple[Part, ...] = field(default=(), metadata=stored_as("content"))
    instructions: tuple[str, ...] = field(default=(), metadata=stored_as("instructions"))
    reminders: tuple[str, ...] = field(default=(), metadata=stored_as("reminders"))
    added: tuple[Addition, ...] = field(default=(), metadata=stored_as("added"))
    removed: tuple[Definition, ...] = field(default=(), metadata=stored_as("removed"))
    revealed: tuple[Definition, ...] = field(default=(), metadata=stored_as("revealed"))
    effort: str | None = field(default=None, metadata=stored_as("effort"))
    position: int = field(default=0, metadata=stored_as("position"))


@dataclass(frozen=True, slots=True)
class Citation:
    """A source that a reply cites.

    Attributes:
        url: The source's URL.
        title: The source's title.
        text: The cited passage, if the vendor provides it.
    """

    url: str = field(default="", metadata=stored_as("url"))
    title: str = field(default="", metadata=stored_as("title"))
    text: str = field(default="", metadata=stored_as("text"))


@dataclass(frozen=True, slots=True)
class Reply:
    """The model's response to one request.

    Attributes:
        text: The visible text.
        calls: The tool calls.
        items: The vendor's raw blocks, which are resent verbatim. None if the reply is rendered for another vendor,
            whose codec must build it from `text` and `calls`.
        stop: The stop reason. A reply with calls also has "end".
        detail: The vendor's own stop reason or explanation.
        reasoned: Whether `items` contain reasoning.
        id: The vendor's id for the response.
        token: An opaque token for later requests, such as one that resumes a paused reply.
        issuer: The provider and platform that produced the reply. The engine sets it.
        citations: The cited sources.
        media: The output of hosted tools, such as a generated image.
    """

    text: str = field(default="", metadata=stored_as("text"))
    calls: tuple[Call, ...] = field(default=(), metadata=stored_as("calls"))
    items: tuple[JSON, ...] | None = field(default=None, metadata=stored_as("items"))
    stop: Stop = field(default="end", metadata=stored_as("stop"))
    detail: str = field(default="", metadata=stored_as("detail"))
    reasoned: bool = field(default=False, metadata=stored_as("reasoned"))
    id: str = field(default="", metadata=stored_as("id"))
    token: str = field(default="", metadata=stored_as("token"))
    issuer: str = field(default="", metadata=stored_as("issuer"))
    citations: tuple[Citation, ...] = field(default=(), metadata=stored_as("citations"))
    media: tuple[Media, ...] = field(default=(), metadata=stored_as("media"))


@dataclass(frozen=True, slots=True)
class Receipt:
    """The usage and billing data that the vendor reported for a request.

    Attributes:
        usage: The token counts.
        long_writes: The part of `usage.cache_write` that has the long TTL.
        searches: The number of billed web searches.
        tier: The name and value of each non-standard pricing option.
        miss: The vendor's reason for a cache miss.
        dropped: The number of reasoning items that the vendor discarded.
        cost: The cost in US dollars, if the response states it.
        unpriced: Whether the vendor billed for more than `usage` counts.
        context: The prompt size in tokens, if `usage` sums several passes over the prompt.
    """

    usage: Usage = UNKNOWN_USAGE
    long_writes: int = 0
    searches: int = 0
    tier: tuple[tuple[str, str], ...] = ()
    miss: str = ""
    dropped: int = 0
    cost: Decimal | None = None
    unpriced: bool = False
    context: int | None = None


@dataclass(frozen=True, slots=True, init=False)
class Message:
    """A message of a conversation, without any text that the library injected.

    Comparisons ignore `id`, `created_at` and `model`.

    Attributes:
        role: "user", "assistant" or "tool".
        content: The text, images and documents.
        calls: For "assistant", the calls that the model made. For "tool", the one call that it answers.
        status: For "tool", the status of the result, as in `ToolResult`. For "assistant", "interrupted" if the reply
            was cancelled.
        id: A unique id that never changes. Every message of a session has one.
        created_at: The time in UTC, or None if it is unknown. For a reply, it is the start of its request.
        model: For "assistant", the model that wrote it, or None if that is unknown.
    """

    role: Role = field(metadata=stored_as("role"))
    content: tuple[Part, ...] = field(metadata=stored_as("content"))
    calls: tuple[Call, ...] = field(metadata=stored_as("calls"))
    status: ResultStatus = field(metadata=stored_as("status"))
    id: str | None = field(default=None, compare=False, metadata=stored_as("id"))
    created_at: datetime | None = field(default=None, compare=False, metadata=stored_as("created_at"))
    model: str | None = field(default=None, compare=False, metadata=stored_as("model"))

    def __init__(
        self,
        role: Role,
        content: Prompt = (),
        calls: Sequence[Call] = (),
        status: ResultStatus = "ok",
        id: str | None = None,
        created_at: datetime | None = None,
        model: str | None = None,
    ) -> None:
        """Create a message.

        Args:
            role: "user", "assistant" or "tool".
            content: Text, an `Image`, a `Document`, or a list of those.
            calls: For "assistant", the calls that the model made. For "tool", the one call that it answers.
            status: For "tool", the status of the result.
            id: The id to keep when the message is imported. By default, the session generates one.
            created_at: The time of the message, if known.
            model: For "assistant", the model that wrote it, if known.
        """
        parts = tuple(content) if isinstance(content, list | tuple) else (content,)
        values = (role, parts, tuple(calls), status, id, created_at, model)
        for name, value in zip(self.__match_args__, values, strict=True):
            object.__setattr__(self, name, value)

    @property
    def text(self) -> str:
        """The text parts of `content`, joined."""
        return text_of(self.content)


def alias(text: str, limit: int = 64, *, taken: bool = False) -> str:
    """Convert a name or id, deterministically, to one that every vendor accepts.

    Args:
        text: The original name or id.
        limit: The maximum length.
        taken: Whether the sanitized form of `text` is already in use.

    Returns:
        `text` with invalid characters replaced. If that exceeds `limit` or is `taken`, it ends in a hash of `text`.
    """
    if text.isascii() and text.isidentifier() and len(text) <= limit and not taken:
        return text
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", text)
    if not re.match(r"[A-Za-z_]", safe):
        safe = f"_{safe}"
    if len(safe) <= limit and not taken:
        return safe
    return f"{safe[: limit - 9]}_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def _define_internal_tool(name: str, description: str, /, **properties: JSON) -> Definition:
    schema: JSON = {"type": "object", "properties": properties}
    if properties:
        schema["required"] = list(properties)
    return Definition(name, name, description, schema)


# The library's internal tools. Their wire names are reserved.
LOADER = _define_internal_tool(
    "harness_load_tools", "The application announces new tools through this. Never call it yourself."
)
NO_OP_TOOL = _define_internal_tool("harness_no_op", "Does nothing. Never call it.")
DISPATCHER_TOOL = _define_internal_tool(
    "call_tool",
    "Call a tool that was described in the conversation instead of being listed here.",
    name={"type": "string", "description": "The tool's name."},
    arguments={"type": "object", "description": "Its arguments, which must fit its schema."},
)
