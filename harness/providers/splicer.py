"""The interface through which the drop-in parses a client's request to one API and writes the optimized request."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from harness.model.content import JSON
from harness.model.messages import Addition
from harness.planning.models.capabilities import Capabilities
from harness.providers.codec import Codec
from harness.providers.splicer_types import ClientTool, Head, Item, Mending
from harness.providers.stream_filter import StreamFilter

JsonPoster = Callable[[str, JSON], tuple[int, bytes]]
"""Posts a JSON body to a URL with the client's credentials, and returns the response's status and body."""


class Unfamiliar(Exception):
    """Raised by a splicer for a request that it does not support. The drop-in forwards the request unchanged."""


class Splicer(ABC):
    """Parses and rewrites client requests for one API. It opens no connection and keeps no conversation state.

    Any method that parses part of a request may raise `Unfamiliar`.

    Attributes:
        name: The API's name in drop-in records.
        home: The default base URL: the scheme and host of the vendor's API, or "" if it has no single host.
        rotating_token_platforms: The platforms whose bearer tokens are short-lived.
        own_headers: Headers that only this vendor's clients send. The proxy routes requests to other paths by them.
        stream_filter: The filter for the API's streams. If None, a stream gets only removals that the vendor enforces.
        history: The name of the body field that contains the history.
        previous_id_field: The name of the body field that continues from a stored response, if the API has one.
        lookback: The approximate number of tool loop steps within which the vendor finds an earlier cache entry. It is
            used only for estimates.
        places_markers: Whether `write` can replace the client's cache breakpoints and their TTL.
    """

    name: ClassVar[str]
    home: ClassVar[str]
    rotating_token_platforms: ClassVar[tuple[str, ...]] = ()
    own_headers: ClassVar[tuple[str, ...]] = ()
    stream_filter: ClassVar[type[StreamFilter] | None] = None
    history: ClassVar[str]
    previous_id_field: ClassVar[str | None] = None
    lookback: ClassVar[int | None] = None
    places_markers: ClassVar[bool] = False

    def model(self, path: str, body: JSON) -> str:
        """Return the model id of a request.

        Args:
            path: The URL path.
            body: The request body.
        """
        return str(body["model"])

    @abstractmethod
    def serves(self, path: str) -> bool:
        """Return whether a POST request is a generation request to this API.

        Args:
            path: The URL path.
        """

    def resolve_platform(self, host: str, configured_platform: str | None) -> str | None:
        """Return the platform of a request, or None if the adapter's transport must detect it.

        Args:
            host: The host name in the request's URL.
            configured_platform: The drop-in's `platform` option.
        """
        return configured_platform

    def identify_platform(self, response_headers: Mapping[str, str]) -> str | None:
        """Return the platform that a response identifies, or None. It applies if the `platform` option is not set.

        Args:
            response_headers: The HTTP headers of a successful response.
        """
        return None

    def detect_quirks(self, url: str, model: str, post_json: JsonPoster) -> JSON:
        """Run the check of `Adapter.make_detector`, if that returns one, over the client's own connection.

        Args:
            url: The URL of the client's request.
            model: The model id.
            post_json: Takes a URL and a JSON body, and returns the status and the body of the response.

        Returns:
            The detected quirks.
        """
        return {}

    def lacks(self, caps: Capabilities) -> set[str]:
        """Return the capabilities that the drop-in cannot use transparently on this API.

        Args:
            caps: The model's capabilities.
        """
        return set()

    def codec(self, codec: Codec) -> Codec:
        """Return the codec that renders tool changes for this API.

        Args:
            codec: The adapter's codec, which is the default.
        """
        return codec

    @abstractmethod
    def read_head(self, path: str, body: JSON, caps: Capabilities) -> Head:
        """Parse the top-level fields of a request.

        Args:
            path: The URL path.
            body: The request body, without the history and `tools`.
            caps: The model's capabilities.

        Returns:
            The parsed fields.

        Raises:
            Unfamiliar: The request uses an unsupported field.
        """

    def entries(self, tools: Any) -> list[JSON]:
        """Return a flat list with one entry for each tool.

        Args:
            tools: The value of the body's `tools` field.
        """
        return list(tools)

    @abstractmethod
    def read_tool(self, entry: JSON) -> ClientTool | JSON:
        """Parse one entry of the tool list.

        Args:
            entry: An element of the result of `entries`.

        Returns:
            A `ClientTool` for a function tool. For any other tool, the entry without its cache breakpoint.

        Raises:
            Unfamiliar: The entry is unsupported.
        """

    def markers(self, entry: JSON) -> tuple[JSON, ...]:
        """Return the cache breakpoints on a tool.

        Args:
            entry: An element of the result of `entries`.
        """
        return ()

    def is_long(self, marker: Mapping[str, Any]) -> bool:
        """Return whether a cache breakpoint requests the long TTL.

        Args:
            marker: The breakpoint, in the API's format.
        """
        return False

    @abstractmethod
    def read_item(self, item: JSON) -> Item:
        """Parse one history item. The result is cached, so it must depend only on `item`.

        Args:
            item: The item, in the API's format.

        Returns:
            The parsed item.

        Raises:
            Unfamiliar: The item is unsupported.
        """

    def without_changes(self, item: JSON) -> JSON:
        """Return a copy of a history item without its tool changes.

        Args:
            item: An item that has both tool changes and other content.
        """
        return item

    def with_marker(self, item: JSON, marker: JSON) -> JSON:
        """Return a copy of a history item with a cache breakpoint at its end.

        Args:
            item: The item.
            marker: The breakpoint of a tool change that followed `item` and was removed.
        """
        return item

    def replace_markers(self, item: JSON, *, is_long: bool) -> JSON:
        """Return a copy of a history item whose cache breakpoints are removed, or have the long TTL.

        Args:
            item: The item.
            is_long: Whether to keep the breakpoints, with the long TTL.
        """
        return item

    def read_system(self, body: JSON, items: list[JSON]) -> tuple[str, ...]:
        """Return the text of each block of the system prompt, or () if no part of it may be moved.

        Args:
            body: The request body, without the history and `tools`.
            items: The system messages at the start of the history.
        """
        return ()

    def write_system(self, body: JSON, items: list[JSON], texts: tuple[str, ...]) -> list[JSON]:
        """Replace the texts that `read_system` returned, and return the replacement for `items`.

        Args:
            body: The request body, to modify in place.
            items: The system messages at the start of the history.
            texts: The new text of each block. A block whose text is empty is deleted.
        """
        raise NotImplementedError

    def format_additions(self, codec: Codec, additions: tuple[Addition, ...]) -> str:
        """Return the text that defines added tools, or "" if the codec renders them as history items.

        Args:
            codec: The endpoint's codec.
            additions: The added tools. There is at least one.
        """
        return ""

    def render_reminder(self, text: str) -> JSON:
        """Return a turn-scoped system message. It is required if `Head.moved_text_role` is "turn_scoped".

        Args:
            text: The message's text.
        """
        raise NotImplementedError

    def without_reasoning(self, item: JSON) -> JSON | None:
        """Return a copy of a history item without its reasoning, or None if it has no other content.

        Args:
            item: The item.
        """
        return item

    def build_allow_list(self, fields: JSON, tools: list[JSON]) -> JSON:
        """Return the body fields that stop a request with `previous_id_field` from calling other stored tools.

        Args:
            fields: The request body.
            tools: The tools that may be called.
        """
        return {}

    @abstractmethod
    def with_note(self, result: JSON, note: str) -> JSON:
        """Return a copy of a tool result with a notice appended, or of a user message with a notice prepended.

        Args:
            result: A history item of the kind "result" or, if `Head.merges_notices` is true, "user".
            note: The text of the notice.
        """

    @abstractmethod
    def write(self, body: JSON, headers: dict[str, str], mending: Mending) -> list[str]:
        """Write the tool list, tool choice, cache breakpoints and headers of the optimized request.

        Args:
            body: The request body, to modify in place.
            headers: The HTTP headers, to modify in place.
            mending: The optimized request.

        Returns:
            The additional optimizations applied: "markers" (cache breakpoints), "instructions", both or neither.
        """
