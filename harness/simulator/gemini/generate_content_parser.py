"""The generateContent request parser."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from .. import schemas
from ..content import normalize_item
from ..parser import ParserComponent, ParseState
from ..prompt import Json
from ..prompt_builder import MEDIA_TOKENS
from ..request import VendorError
from . import history
from .functions import GeminiFunctionRegistry
from .options import parse_options

_to_camel_cached = lru_cache(maxsize=256)(to_camel)


def _normalize_keys(item: Json | None) -> Json:
    """Return `item` with camelCase keys and without null values. The API also accepts snake_case keys."""
    return {_to_camel_cached(name): value for name, value in (item or {}).items() if value is not None}


def _normalize_list(value: Any) -> list[Json]:
    """Return a repeated field as a list of normalized objects. The API also accepts a single object."""
    return [_normalize_keys(item) for item in ([value] if isinstance(value, dict) else value or ())]


class _GeminiContent(NamedTuple):
    """One entry of `contents`."""

    role: str
    parts: list[Json]

    @classmethod
    def from_json(cls, item: Json) -> _GeminiContent:
        return cls(item.get("role", "user"), _normalize_list(item["parts"]))

    def count_parts(self, field: str) -> int:
        return sum(field in part for part in self.parts)


class GenerateContentRequestParser(ParserComponent[ParseState]):
    """Parses a generateContent request."""

    def __init__(self, state: ParseState) -> None:
        super().__init__(state)
        self._functions = GeminiFunctionRegistry(state)

    def parse_body(self) -> None:
        """Parse the settings, tools, system instruction and contents, in cache order."""
        body = _normalize_keys(self._body.get("generateContentRequest") or self._body)
        if body.get("cachedContent") and body.keys() & {"systemInstruction", "tools", "toolConfig"}:
            self._validator.reject_request(
                "CachedContent can not be used with GenerateContent request setting system_instruction, tools or "
                "tool_config."
            )
        config, tool_config = _normalize_keys(body.get("generationConfig")), _normalize_keys(body.get("toolConfig"))
        choice = _normalize_keys(tool_config.get("functionCallingConfig"))
        mode = choice.get("mode", "auto").lower()
        thinking_level = _normalize_keys(config.get("thinkingConfig")).get("thinkingLevel")
        response_schema = config.get("responseJsonSchema") or config.get("responseSchema")
        parse_options(self._state, thinking_level, mode, response_schema)

        for index, tool in enumerate(_normalize_list(body.get("tools"))):
            self._parse_tool(f"tools.{index}", tool)
        system_instruction = _normalize_keys(body.get("systemInstruction"))
        for index, part in enumerate(_normalize_list(system_instruction.get("parts"))):
            self._builder.add_text(f"systemInstruction.parts.{index}", "system", part["text"], wrapper_tokens=1)
        self._parse_contents([_GeminiContent.from_json(item) for item in _normalize_list(body["contents"])])

        # Recordings show that a mode is accepted without functions if `includeServerSideToolInvocations` is set.
        is_hosted_only = not self._functions.declared_names and tool_config.get("includeServerSideToolInvocations")
        if choice and not is_hosted_only:
            self._functions.apply_tool_choice(mode, choice.get("allowedFunctionNames"))

    def build_context_window_error(self) -> VendorError:
        """Return Gemini's error for a prompt that exceeds the context window."""
        return history.build_token_limit_error(self._state)

    def _parse_tool(self, path: str, tool: Json) -> None:
        for index, function in enumerate(_normalize_list(tool.pop("functionDeclarations", None))):
            function_path, schema = f"{path}.functionDeclarations.{index}", function.get("parameters")
            if schema and (message := schemas.find_gemini_openapi_error(schema)):
                self._validator.reject_request(f"{message} at '{function_path}.parameters'")
            schema = schema or function.get("parametersJsonSchema")
            self._functions.declare_function(function_path, function["name"], function.get("description"), schema)
        for name, options in tool.items():
            if name == "toolSearch":
                self._validator.reject_request("Tool search is not supported by generateContent.")
            self._builder.expose_tool(name)
            block = self._builder.add_block(path, "tool", (name, options), 0)
            block.label = name

    def _parse_contents(self, contents: list[_GeminiContent]) -> None:
        user_text_indexes = [
            index for index, content in enumerate(contents) if content.role == "user" and content.count_parts("text")
        ]
        turn_start = max(user_text_indexes, default=0)
        pending_call_count = 0
        for index, content in enumerate(contents):
            self._check_content(index, content, pending_call_count)
            self._parse_parts(index, content, turn_start)
            pending_call_count = content.count_parts("functionCall")
        if pending_call_count:
            self._validator.reject_request(history.MISSING_RESULT_ERROR)
        history.check_prefill(self._state, contents[-1].role == "model")

    def _check_content(self, index: int, content: _GeminiContent, pending_call_count: int) -> None:
        """Validate `content`. It must have one result for each of the `pending_call_count` calls that precede it."""
        if content.role not in ("user", "model"):
            self._validator.reject_request("Please use a valid role: user, model.")
        if not content.parts:
            self._validator.reject_request(f"contents[{index}].parts: contents.parts must not be empty.")
        if content.count_parts("functionResponse") != pending_call_count:
            message = history.MISSING_RESULT_ERROR if pending_call_count else history.MISPLACED_RESULT_ERROR
            self._validator.reject_request(message)

    def _parse_parts(self, index: int, content: _GeminiContent, turn_start: int) -> None:
        """Append the blocks of `content`. After `turn_start`, the first call of each content requires a signature."""
        state = self._state
        requires_signature = index > turn_start
        for part_index, part in enumerate(content.parts):
            path, signature = f"contents.{index}.parts.{part_index}", part.get("thoughtSignature")
            if signature:
                history.parse_thought_signature(state, f"{path}.thoughtSignature", signature, index < turn_start)

            if call := part.get("functionCall"):
                if requires_signature and not signature:
                    history.reject_unsigned_call(state, call["name"], index + 1)
                requires_signature = False
                self._builder.add_call(path, call.get("id", ""), call["name"], call.get("args") or {})
            elif result := part.get("functionResponse"):
                self._parse_result(path, result)
            elif "text" not in part:
                self._parse_other_part(path, normalize_item(part, "thoughtSignature"))
            elif not part.get("thought"):
                kind = "user" if content.role == "user" else "assistant"
                self._builder.add_text(path, kind, part["text"], wrapper_tokens=1)

    def _parse_other_part(self, path: str, part: Json) -> None:
        if "inlineData" in part or "fileData" in part:
            self._builder.add_block(path, "media", part, MEDIA_TOKENS)
        else:
            self._builder.add_block(path, "hosted", part)

    def _parse_result(self, path: str, result: Json) -> None:
        response, media = result.get("response") or {}, result.get("parts") or []
        if not media:
            history.check_no_references(self._state, response)
        text = history.to_text(next(iter(response.values())) if len(response) == 1 else response)
        self._builder.add_result(path, result.get("id") or result["name"], [text], media, "error" in response)
