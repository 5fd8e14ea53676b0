"""The options that describe how a server's Chat Completions API differs from OpenAI's."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harness import ConfigError

from .tool_text import ToolTextFormat


class ChatQuirks(BaseModel):
    """The validated `quirks` capability. Stored conversations depend on these defaults, so they must never change."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    assistant_after_results: bool = False
    """A user message cannot follow a tool message, so a short assistant message is inserted between them."""
    call_id_length: int | None = Field(None, ge=8, le=40)
    """A call id must consist of exactly this many ASCII letters and digits."""
    reasoning_with_calls: bool = False
    """Every assistant message with tool calls requires `reasoning_content`, even if another model generated it."""
    extra_fields: tuple[str, ...] | None = None
    """The non-standard fields that an assistant message may have. None allows all."""
    pdf: Literal["file", "document_url", "none"] = "file"
    """The type of content part that carries a PDF."""
    named_choice: bool = False
    """`tool_choice` can name one function."""
    streams_usage_unasked: bool = False
    """The server rejects `stream_options`, and always reports usage at the end of a stream."""
    schemas: str | None = None
    """The JSON Schema dialect for tool parameters."""
    cache_control: bool = False
    """The server caches only up to Anthropic-style `cache_control` breakpoints."""
    tool_loading: Literal["system", "developer", "reference", "named_reference"] | None = None
    """How tools are appended: in a message of that role, or by references to deferred tools in a tool result. A
    "reference" has the key `tool_name`, and a "named_reference" the key `name`."""
    template_tools: bool = False
    """The prompt shows `chat_template_kwargs.tools`, and the server enforces `tools`."""
    tool_text: ToolTextFormat | None = None
    """With `template_tools`, the format in which tools are appended as text."""
    tool_text_heading: str = "[Tool change] One more tool is available:"
    """The line that precedes tools that are appended as text or in a developer message."""
    tool_text_footer: str = ""
    """The line that follows tools that are appended as text."""
    cost_in_dollars: bool = False
    """`usage.cost` is in USD, even if no other key identifies the currency."""
    default_options: Mapping[str, Any] = {}
    """Server-specific fields for every request body. A session's `options` override them."""

    @classmethod
    def from_mapping(cls, quirks: Mapping[str, Any]) -> "ChatQuirks":
        """Validate `quirks`. Raise `ConfigError` for an unknown name or an invalid value."""
        try:
            return cls.model_validate(dict(quirks))
        except ValidationError as error:
            first_error = error.errors()[0]
            name = first_error["loc"][0]
            if name not in cls.model_fields:
                raise ConfigError(
                    f"openai-chat has no quirk {name!r}. Valid quirks: {', '.join(cls.model_fields)}."
                ) from None
            raise ConfigError(f"The quirk {name!r} is not valid. {first_error['msg']}.") from None
