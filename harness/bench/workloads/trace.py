"""Converts a trace, one recorded conversation in OpenAI's Chat Completions format, to a benchmark plan."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, FiniteFloat

from harness.bench.plan import MAX_STEPS, WORK_TOOL, BenchPlan
from harness.bench.workloads.exchanges import RecordedExchange, convert_to_steps
from harness.model.content import JSON
from harness.model.errors import ConfigError, LimitError
from harness.model.files import load_file

SYNTHETIC_CHANGE_INTERVAL = 5
SYNTHETIC_CATALOG_TOOLS = 3


def _normalize_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


_CaseInsensitive = BeforeValidator(_normalize_case)


class _TraceFunction(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _TraceTool(BaseModel):
    function: _TraceFunction

    @property
    def definition(self) -> JSON:
        """The tool's definition in the format of `BenchPlan.tools`."""
        return {
            "name": self.function.name,
            "description": self.function.description or "",
            "parameters": self.function.parameters or {"type": "object"},
        }


class _TraceFunctionCall(BaseModel):
    name: str
    arguments: Any


class _TraceToolCall(BaseModel):
    function: _TraceFunctionCall


class _TracePart(BaseModel):
    """A content part. Unknown types are rejected, since another vendor's calls and results would count as empty."""

    type: Annotated[Literal["text", "refusal", "image_url", "input_audio", "file"], _CaseInsensitive] = "text"
    text: str = ""


def _normalize_content(content: object) -> object:
    if content is None:
        return []
    if isinstance(content, str):
        return [{"text": content}]
    return content


_TraceContent = Annotated[list[_TracePart], BeforeValidator(_normalize_content)]


class _TraceMessage(BaseModel):
    role: Annotated[Literal["system", "developer", "user", "assistant", "tool"], _CaseInsensitive]
    content: _TraceContent = []
    tool_calls: list[_TraceToolCall] | None = None

    @property
    def text(self) -> str:
        """The concatenated text of the content parts."""
        return "".join(part.text for part in self.content)


class _TraceUsage(BaseModel):
    at: FiniteFloat | None = None


def _normalize_usage(usage: object) -> object:
    """Ignore a `usage` that is not a list: a response's own `usage` object has no timestamps."""
    return usage if isinstance(usage, list) else []


class _TraceFile(BaseModel):
    system: _TraceContent = []
    tools: list[_TraceTool] | None = None
    messages: list[_TraceMessage]
    usage: Annotated[list[_TraceUsage], BeforeValidator(_normalize_usage)] = []


def read_trace(path: Path, catalog: Sequence[JSON] = (), *, invent_changes: bool = False) -> BenchPlan:
    """Build a plan from the trace at `path`. Its tools and `catalog` are always offered, unless `invent_changes`."""
    trace = load_file(path, _TraceFile)
    trace_tools = {tool.function.name: tool.definition for tool in trace.tools or ()}
    catalog_tools = {tool["name"]: tool for tool in catalog if tool["name"] not in trace_tools}
    system, exchanges = _extract_exchanges(trace, [*trace_tools, *catalog_tools])
    if not exchanges:
        raise ConfigError(f"{path} has no assistant message, so there is no request to replay.")
    if len(exchanges) > MAX_STEPS:
        raise LimitError(f"{path} has {len(exchanges):,} assistant messages, and the limit is {MAX_STEPS:,}.")

    if invent_changes:
        _synthesize_changes(exchanges, list(trace_tools), list(catalog_tools))
        description = f"The texts of {path.name}, with INVENTED tool changes every {SYNTHETIC_CHANGE_INTERVAL} steps"
    elif catalog_tools:
        description = f"The run in {path.name}, with {len(catalog_tools):,} more tools from the catalog throughout"
    else:
        description = f"The run in {path.name} as it was, with its {len(trace_tools):,} tool definitions throughout"
    tools = {**trace_tools, **catalog_tools, WORK_TOOL["name"]: WORK_TOOL}
    media_count = sum(part.type not in ("text", "refusal") for message in trace.messages for part in message.content)
    caveats = (f"The images, audio and files in {path.name} ({media_count:,}) are not priced.",) if media_count else ()
    return BenchPlan(path.stem, description, system, list(tools.values()), [convert_to_steps(exchanges)], caveats)


def _extract_exchanges(trace: _TraceFile, offered: Sequence[str]) -> tuple[str, list[RecordedExchange]]:
    """Return the system prompt, and one exchange for each assistant message."""
    system = [part.text for part in trace.system]
    input_texts: list[str] = []
    exchanges: list[RecordedExchange] = []
    for message in trace.messages:
        if message.role == "assistant":
            calls = [call.function for call in message.tool_calls or ()]
            output = " ".join([message.text, *(f"{call.name} {call.arguments}" for call in calls)])
            exchanges.append(RecordedExchange("\n".join(input_texts), output, [call.name for call in calls], offered))
            input_texts = []
        elif message.role in ("system", "developer") and not exchanges:
            system.append(message.text)
        else:
            input_texts.append(message.text)
    if len(trace.usage) == len(exchanges):
        for exchange, usage in zip(exchanges, trace.usage, strict=True):
            exchange.time = usage.at
    return "\n".join(system), exchanges


def _synthesize_changes(exchanges: list[RecordedExchange], trace_tools: list[str], catalog_tools: list[str]) -> None:
    """Offer each batch of steps only the tools that it calls, plus a seeded sample of `catalog_tools`."""
    rng = random.Random(0)
    for start in range(0, len(exchanges), SYNTHETIC_CHANGE_INTERVAL):
        batch = exchanges[start : start + SYNTHETIC_CHANGE_INTERVAL]
        called = [name for exchange in batch for name in exchange.called if name in trace_tools]
        sampled = rng.sample(catalog_tools, min(SYNTHETIC_CATALOG_TOOLS, len(catalog_tools)))
        for exchange in batch:
            exchange.offered = [*called, *sampled]
