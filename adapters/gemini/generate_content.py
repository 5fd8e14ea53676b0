"""The drop-in's splicer and codec for generateContent, Gemini's older API. Sessions do not use this API."""

import re
from typing import Any

from typing_extensions import override

from harness.plugin import (
    JSON,
    Assembler,
    Call,
    Capabilities,
    ClientTool,
    Codec,
    Head,
    Input,
    Item,
    Mending,
    Receipt,
    Reply,
    Request,
    Splicer,
    ToolList,
    Unfamiliar,
    Usage,
)

from ..common.splicing import build_client_tool, omit_fields, reject_fields
from .splicer import PREVIEW_CAPABILITIES, TOOL_CHOICES, InteractionsSplicer
from .stream_filter import GenerateContentStreamFilter
from .transcript import to_camel_case

_PATH_PATTERN = re.compile(r"/models/[^/:]+:(generateContent|streamGenerateContent)$")
_DECLARATIONS_FIELD = "functionDeclarations"


class GenerateContentSplicer(Splicer):
    """Reads and rewrites generateContent requests.

    Each function declaration is a separate entry, and `write` groups them into one tool again.
    """

    name = "gemini-generate"
    home = InteractionsSplicer.home
    own_headers = InteractionsSplicer.own_headers
    stream_filter = GenerateContentStreamFilter
    history = "contents"

    @override
    def serves(self, path: str) -> bool:
        return bool(_PATH_PATTERN.search(path))

    @override
    def model(self, path: str, body: JSON) -> str:
        return path.rpartition("/")[2].partition(":")[0]

    @override
    def lacks(self, caps: Capabilities) -> set[str]:
        return {*PREVIEW_CAPABILITIES, "mask"}

    @override
    def codec(self, codec: Codec) -> Codec:
        return GenerateContentCodec()

    @override
    def read_head(self, path: str, body: JSON, caps: Capabilities) -> Head:
        fields = to_camel_case(body)
        reject_fields(fields, "cachedContent")
        if to_camel_case(fields.get("generationConfig")).get("candidateCount", 1) > 1:
            raise Unfamiliar("the request asks for several replies")
        calling_config = to_camel_case(to_camel_case(fields.get("toolConfig")).get("functionCallingConfig"))
        choice = TOOL_CHOICES[calling_config.get("mode", "auto").lower()]
        return Head(
            stream=path.endswith("streamGenerateContent"),
            system=fields.get("systemInstruction"),
            choice="named" if calling_config.get("allowedFunctionNames") else choice,
        )

    @override
    def entries(self, tools: Any) -> list[JSON]:
        entries = []
        for tool in map(to_camel_case, tools):
            entries += tool.get(_DECLARATIONS_FIELD, ())
            if hosted := omit_fields(tool, _DECLARATIONS_FIELD):
                entries.append(hosted)
        return entries

    @override
    def read_tool(self, entry: JSON) -> ClientTool | JSON:
        if "name" not in entry:
            return entry
        fields = to_camel_case(entry)
        return build_client_tool(entry, entry, fields.get("parametersJsonSchema") or fields.get("parameters"))

    @override
    def read_item(self, item: JSON) -> Item:
        parts = [to_camel_case(part) for part in item["parts"]]
        if item.get("role") != "model":
            has_result = any("functionResponse" in part for part in parts)
            return Item("result" if has_result else "user", parts)
        signature = next((part["thoughtSignature"] for part in parts if "thoughtSignature" in part), "")
        # The SDK decodes a signature, and sends it back in the URL-safe base64 alphabet.
        return Item("reply", parts, calls=_parse_calls(parts), signature=signature.replace("+", "-").replace("/", "_"))

    @override
    def with_note(self, result: JSON, note: str) -> JSON:
        """Add `note` as the field `harness_note` of the last function response, which must be a JSON object."""
        parts = [to_camel_case(part) for part in result["parts"]]
        last = next(part for part in reversed(parts) if "functionResponse" in part)
        function_response = last["functionResponse"]
        last["functionResponse"] = {
            **function_response,
            "response": {**function_response.get("response", {}), "harness_note": note},
        }
        return {**result, "parts": parts}

    @override
    def write(self, body: JSON, headers: dict[str, str], mending: Mending) -> list[str]:
        tools = [entry for entry in mending.tools if "name" not in entry]
        if declarations := [entry for entry in mending.tools if "name" in entry]:
            tools.insert(0, {_DECLARATIONS_FIELD: declarations})
        if tools:
            body["tools"] = tools
        return []


class GenerateContentCodec(Codec):
    """The subset of `Codec` that the drop-in uses: rendering tool lists and notices, and parsing replies."""

    @override
    def render_tools(self, tools: ToolList) -> list[JSON]:
        return [
            {"name": tool.wire, "description": tool.description, "parametersJsonSchema": tool.parameters}
            for tool in tools.loaded
        ]

    @override
    def render_input(self, input: Input) -> list[JSON]:
        contents: list[JSON] = []
        for result in input.results:
            function_response = {"name": result.call.name, "response": {"output": result.text}}
            contents.append({"role": "user", "parts": [{"functionResponse": function_response}]})
        if input.content:
            contents.append({"role": "user", "parts": [{"text": text} for text in input.content]})
        return contents

    @override
    def render_reply(self, reply: Reply) -> list[JSON]:
        return [{"role": "model", "parts": list(reply.items or ())}]

    @override
    def request(self, request: Request) -> JSON:
        return {"contents": request.items}

    @override
    def parse(self, response: JSON) -> tuple[Reply, Receipt]:
        parts = _get_parts(response)
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        return Reply(text, _parse_calls(parts), tuple(parts)), _parse_receipt(response.get("usageMetadata") or {})

    @override
    def assembler(self) -> Assembler:
        return _GenerateContentAssembler()


class _GenerateContentAssembler(Assembler):
    """Concatenates the parts of partial responses. The last chunk contains the usage."""

    def __init__(self) -> None:
        self._response: JSON = {}
        self._candidate: JSON = {}
        self._parts: list[JSON] = []

    @override
    def feed(self, chunk: JSON) -> None:
        self._response |= chunk
        self._candidate |= _get_candidate(chunk)
        self._parts += _get_parts(chunk)

    @override
    def response(self) -> JSON:
        candidate = {**self._candidate, "content": {"role": "model", "parts": self._parts}}
        return {**self._response, "candidates": [candidate]}


def _get_candidate(response: JSON) -> JSON:
    candidates: list[JSON] = response.get("candidates") or [{}]
    return candidates[0]


def _get_parts(response: JSON) -> list[JSON]:
    return list((_get_candidate(response).get("content") or {}).get("parts") or ())


def _parse_calls(parts: list[JSON]) -> tuple[Call, ...]:
    calls = [part["functionCall"] for part in parts if "functionCall" in part]
    return tuple(Call.parse(call.get("id"), call["name"], call.get("args")) for call in calls)


def _parse_receipt(usage: JSON) -> Receipt:
    prompt_tokens = usage.get("promptTokenCount")
    if prompt_tokens is None:
        return Receipt()
    read_tokens = usage.get("cachedContentTokenCount") or 0
    uncached_tokens = prompt_tokens - read_tokens + (usage.get("toolUsePromptTokenCount") or 0)
    output_tokens = (usage.get("candidatesTokenCount") or 0) + (usage.get("thoughtsTokenCount") or 0)
    return Receipt(Usage(uncached_tokens, read_tokens, 0, output_tokens), context=prompt_tokens)
