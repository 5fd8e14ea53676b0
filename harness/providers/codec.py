"""The I/O-free part of an adapter, which serializes requests and parses responses for one API."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from harness.model.content import JSON
from harness.model.deltas import ArgumentsDelta
from harness.model.errors import RequestError
from harness.model.messages import Call, Definition, Input, Message, Receipt, Reply
from harness.model.settings import Settings
from harness.planning.models.capabilities import Capabilities

MovedTextRole = Literal["", "turn_scoped", "system", "user"]
"""The kind of message that can carry varying system text after the last cache breakpoint, or "" if there is none."""


@dataclass(frozen=True, slots=True)
class TextDelta:
    """A chunk of the model's streamed text.

    Attributes:
        text: The text that the chunk adds.
    """

    text: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    """A chunk of the model's streamed reasoning, if the vendor exposes it.

    Attributes:
        text: The reasoning text that the chunk adds.
    """

    text: str


Delta = TextDelta | ReasoningDelta | ArgumentsDelta


@dataclass(frozen=True, repr=False)
class ToolList:
    """The tools to declare in a request's top-level tool list.

    Attributes:
        loaded: The definitions that are visible to the model.
        deferred: The definitions to send without making them visible. Empty without the `deferral` capability.
        servers: The URL and authorization token of each hosted MCP server, by name. Definitions do not contain them.
    """

    loaded: tuple[Definition, ...]
    deferred: tuple[Definition, ...] = ()
    servers: Mapping[str, tuple[str, str | None]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """The rendered parts of one request, from which `Codec.request` builds the body.

    A minimal provider reads `settings.system`, `tools` and `items`, and merges `settings.options` into the body.

    Attributes:
        settings: The session's settings, including `system`, `max_tokens` and `options`.
        caps: The capabilities in effect.
        listing: The tool list from which `tools` was rendered.
        tools: The result of `Codec.render_tools`. It is shared between requests, and must not be modified.
        items: The rendered history. The list may be modified, but its elements are shared and must not be.
        previous: The number of leading `items` that the previous request contained.
        end: The index after the newest input in `items`. More items follow only if `paused` is set.
        choice: The tool choice: "auto", "none" or "required".
        allowed: The allow-list of callable tools, or None for no restriction.
        effort: The top-level reasoning effort, or None for the vendor's default.
        long_cache: Whether to request the long cache TTL.
        uses: The names of the optional `Input` fields that occur in the history, and "inline" if a tool was added by
            value.
        last_id: The `Reply.id` of the previous reply, or "" if there is none from the same issuer.
        paused: The paused reply that this request resumes, or None.
        last_token: The most recent `Reply.token` from the same issuer.
        moved_text: The varying text of the system prompt, to send after the last cache breakpoint in this request only.
            It is "" unless `Codec.get_moved_text_role` returns "system" or "user".
    """

    settings: Settings
    caps: Capabilities
    listing: ToolList
    tools: list[JSON]
    items: list[JSON]
    previous: int
    end: int
    choice: str
    allowed: tuple[Definition, ...] | None
    effort: str | None
    long_cache: bool
    uses: frozenset[str]
    last_id: str
    paused: Reply | None
    last_token: str = ""
    moved_text: str = ""


class Assembler(ABC):
    """Accumulates the chunks of one stream into the equivalent non-streamed response."""

    @abstractmethod
    def feed(self, chunk: JSON) -> Delta | list[Delta] | None:
        """Process the next chunk.

        Args:
            chunk: A chunk from `Transport.stream` or `Transport.astream`.

        Returns:
            The text, reasoning or call arguments that the chunk adds, as a list if there are several, or None.
        """

    @abstractmethod
    def response(self) -> JSON:
        """Build the complete response, after the last chunk.

        Returns:
            The response, in the format that `Codec.parse` accepts.

        Raises:
            ReplyError: The stream ended prematurely.
        """


class Codec(ABC):
    """Serializes requests and parses responses for one API. It does no I/O and keeps no conversation state.

    Its output is the prefix that vendors cache, so equal arguments must produce identical JSON in every release. Put
    any change to an accepted wire format behind a quirk: a conversation stores the quirks that rendered its prefix.

    Attributes:
        lacks: The capabilities that this codec cannot render with its quirks. They override the model table.
    """

    lacks: frozenset[str] = frozenset()

    def get_moved_text_role(self, caps: Capabilities) -> MovedTextRole:
        """Return how the varying text of a system prompt is sent. With the default, a change rewrites the prefix.

        Args:
            caps: The capabilities in effect.
        """
        return ""

    @abstractmethod
    def render_tools(self, tools: ToolList) -> list[JSON]:
        """Render the top-level tool list. It is called only when the list changes.

        Args:
            tools: The tools to declare.

        Returns:
            The tool list in the API's format.
        """

    @abstractmethod
    def render_input(self, input: Input) -> list[JSON]:
        """Render one client turn.

        Args:
            input: The tool results, user content and tool changes between two replies.

        Returns:
            The history items in the API's format.
        """

    @abstractmethod
    def render_reply(self, reply: Reply) -> list[JSON]:
        """Render one model turn.

        Args:
            reply: An earlier reply. If `reply.items` is None, build the items from `reply.text` and `reply.calls`.

        Returns:
            The history items in the API's format.
        """

    @abstractmethod
    def request(self, request: Request) -> JSON:
        """Build the request body.

        Args:
            request: The rendered tools and history, and the settings.

        Returns:
            The body for `Transport.send`, normally the keyword arguments of the SDK call.
        """

    @abstractmethod
    def parse(self, response: JSON) -> tuple[Reply, Receipt]:
        """Parse a complete response.

        Args:
            response: The result of `Transport.send` or `Assembler.response`.

        Returns:
            The model's reply, and the usage and billing data.
        """

    def read_receipt(self, response: JSON) -> Receipt:
        """Extract the usage from a response for which `parse` raised, such as one that a content filter blocked.

        Args:
            response: The result of `Transport.send` or `Assembler.response`.

        Returns:
            The usage and billing data. By default, the usage is unknown.
        """
        return Receipt()

    def assembler(self) -> Assembler | None:
        """Create the assembler for one stream. Streaming also requires `Transport.stream` and `Transport.astream`.

        Returns:
            A new assembler, or None if streaming is unsupported, in which case each reply is delivered as one chunk.
        """
        return None

    def streaming(self, body: JSON) -> JSON:
        """Add the fields that only a streamed request has.

        Args:
            body: The result of `request`.

        Returns:
            The body for `Transport.stream`.
        """
        return body

    def rebase(self, items: tuple[JSON, ...], *, reasoning: bool) -> tuple[JSON, ...] | None:
        """Adapt a reply's items to a rewritten prefix.

        Args:
            items: The value of `Reply.items`.
            reasoning: Whether to keep the reply's reasoning.

        Returns:
            The adapted items, or None to render the reply from its text and calls.
        """
        return items if reasoning else None

    def with_calls(self, items: tuple[JSON, ...], calls: tuple[Call, ...]) -> tuple[JSON, ...] | None:
        """Replace the ids and names of a reply's tool calls, if the server generated ones that it would reject.

        Args:
            items: The value of `Reply.items`.
            calls: The corrected calls, in their order in `items`.

        Returns:
            The updated items, or None to render the reply from its text and calls, which discards its reasoning.
        """
        return None

    def unfit(self, tool: Definition) -> str | None:
        """Check whether the API would reject a tool in every form that the codec can render.

        Args:
            tool: The definition to check.

        Returns:
            None if the tool is supported. Otherwise the reason, and the tool is excluded from requests.
        """
        return None

    def can_append(self, tool: Definition, way: str) -> bool:
        """Check whether a tool can be appended. If neither mechanism accepts it, a new tool list is sent.

        Args:
            tool: The definition to add.
            way: The mechanism, "native" or "reveal".

        Returns:
            True if the API accepts `tool` through that mechanism.
        """
        return True

    def arguments(self, tool: Definition, arguments: JSON) -> JSON:
        """Reverse any schema conversion that the codec applied, such as renamed properties.

        Args:
            tool: The definition of the called tool.
            arguments: The arguments that the model generated.

        Returns:
            The arguments in the form that the tool's original schema specifies.
        """
        return arguments

    def read(self, items: list[JSON]) -> tuple[str, list[Message]] | None:
        """Parse a history in this API's format, for `messages=`.

        Args:
            items: The history items.

        Returns:
            The system prompt and the messages, or None if `items` is in another API's format.
        """
        return None

    def refused(self, error: RequestError) -> tuple[str, ...]:
        """Identify the capabilities that an error may show to be unsupported, so that the session can fall back.

        Args:
            error: The error with which the API rejected a request.

        Returns:
            Capability names, from most to least likely.
        """
        return ()

    def is_token_rejected(self, error: RequestError) -> bool:
        """Check whether an error rejects `Request.last_token`.

        Args:
            error: The error with which the API rejected a request.

        Returns:
            True if the request should be retried without the token.
        """
        return False

    def prewarm(self, body: JSON) -> JSON:
        """Convert a request to one that refreshes the cache without generating. The `prewarm` capability requires it.

        Args:
            body: The body of the last request.

        Returns:
            The body of the keep-alive request.

        Raises:
            NotImplementedError: The subclass does not override this method.
        """
        raise NotImplementedError


def merge(body: JSON, options: Mapping[str, object]) -> JSON:
    """Deep-merge a user's options into a request body.

    Args:
        body: The request body, which is not modified.
        options: The values to set. Mappings are merged recursively; any other value replaces the existing one.

    Returns:
        The merged body.
    """
    merged = dict(body)
    for key, value in options.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), dict):
            merged[key] = merge(merged[key], value)
        else:
            merged[key] = value
    return merged
