"""The schema of workload YAML files, and their conversion to a benchmark plan."""

import json
import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from harness.bench.plan import MAX_STEPS, SECONDS_PER_STEP, WORK_TOOL, BenchPlan, BenchStep
from harness.model.content import JSON
from harness.model.errors import ConfigError, format_choice_hint
from harness.model.files import load_file

BUILTIN_DIRECTORY = Path(__file__).parent
CHARS_PER_TOKEN = 4.0
MAX_TOOL_TOKENS = 5_000_000
MAX_TEXT_TOKENS = 100_000_000
_VOCABULARY = (
    "the file order value report module change request result table field account return check list when with from "
    "into after before every service status number record update search branch message client config error"
)

TokenCount = Annotated[int, Field(ge=0, le=1_000_000, strict=True)]
PositiveCount = Annotated[int, Field(ge=1, le=10_000, strict=True)]
Seconds = Annotated[float, Field(ge=0, le=10**7, strict=True)]


class _WorkloadModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ToolGroupSpec(_WorkloadModel):
    """A group of `count` generated tools, each with a definition of `tokens` tokens."""

    count: PositiveCount = 1
    tokens: Annotated[int, Field(ge=1, le=20_000, strict=True)] = 150


class Stretch(_WorkloadModel):
    """Consecutive steps with the same tool set: one item of a workload file's `stretches`."""

    tools: list[str] = []
    pick: dict[str, PositiveCount] = {}
    steps: PositiveCount
    pause: Seconds = 0
    mid_loop: bool = False
    back_off: bool = False
    for_good: bool = False
    forks: Annotated[int, Field(ge=0, le=100, strict=True)] = 0

    @property
    def run_count(self) -> int:
        """The number of times that the stretch runs: once for each fork, or once if there are no forks."""
        return self.forks or 1


class Workload(_WorkloadModel):
    """The contents of a workload file. `docs/guides/bench.md` describes each key."""

    description: str = ""
    system: TokenCount = 6000
    prompt: TokenCount = 60
    result: TokenCount = 900
    output: TokenCount = 150
    reasoning: TokenCount = 0
    seconds_per_step: Seconds = SECONDS_PER_STEP
    same_text: bool = True
    tools: dict[str, ToolGroupSpec] = {}
    stretches: Annotated[list[Stretch], Field(min_length=1)]
    repeat: PositiveCount = 1
    conversations: PositiveCount = 1

    @model_validator(mode="after")
    def _validate_workload(self) -> Self:
        for number, stretch in enumerate(self.stretches, 1):
            self._validate_stretch(number, stretch)
        self._validate_size()
        return self

    def _validate_stretch(self, number: int, stretch: Stretch) -> None:
        for name in (*stretch.tools, *stretch.pick):
            if name not in self.tools:
                hint = format_choice_hint(name, self.tools)
                raise ValueError(f"stretch {number} names {name!r}, which is not under tools. {hint}")
            if stretch.pick.get(name, 0) > self.tools[name].count:
                raise ValueError(f"stretch {number} picks more tools from {name!r} than the group's count")
        if stretch.back_off and stretch.for_good:
            raise ValueError(f"stretch {number} sets both back_off (temporary) and for_good (permanent); keep one")
        ends_the_conversation = 1 < number == len(self.stretches) and self.repeat == 1
        if stretch.forks and (stretch.mid_loop or not ends_the_conversation):
            raise ValueError("forks is valid only on the last of two or more stretches, without repeat or mid_loop")

    def _validate_size(self) -> None:
        steps = sum(stretch.steps * stretch.run_count for stretch in self.stretches) * self.repeat * self.conversations
        if steps > MAX_STEPS:
            raise ValueError(f"the workload has {steps:,} steps, and the limit is {MAX_STEPS:,} steps")
        if steps * (self.prompt + self.result + self.output) > MAX_TEXT_TOKENS:
            raise ValueError(f"the workload exceeds the limit of {MAX_TEXT_TOKENS:,} tokens of text")
        if sum(group.count * group.tokens for group in self.tools.values()) > MAX_TOOL_TOKENS:
            raise ValueError(f"the tool definitions exceed the limit of {MAX_TOOL_TOKENS:,} tokens")


def list_builtin_workloads() -> dict[str, Path]:
    """Return the path of each built-in workload, by name."""
    return dict(sorted((path.stem, path) for path in BUILTIN_DIRECTORY.glob("*.yaml")))


def read_workload(name: str) -> tuple[str, Workload]:
    """Load a built-in workload by name or a file by path, and return its report name and its contents."""
    path = list_builtin_workloads().get(name.lower(), Path(name))
    if not path.exists():
        raise ConfigError(
            f"{name!r} is neither a file nor a built-in workload. {format_choice_hint(name, list_builtin_workloads())}"
        )
    return path.stem, load_file(path, Workload)


def build_plan(
    name: str, workload: Workload, catalog: Sequence[JSON] = (), chars_per_token: float = CHARS_PER_TOKEN
) -> BenchPlan:
    """Generate the plan for `workload`. The definitions in `catalog`, if any, replace the generated tools."""
    generator = _TextGenerator(chars_per_token)
    groups = {}
    for group, spec in workload.tools.items():
        groups[group] = [_generate_tool(f"{group}_{n}", spec.tokens, generator) for n in range(spec.count)]
    tools = [tool for members in groups.values() for tool in members]
    if catalog:
        _fill_from_catalog(tools, catalog)

    system = generator.generate_text(workload.system) if workload.system else ""
    conversations = [_build_conversation(workload, groups, generator) for _ in range(workload.conversations)]
    return BenchPlan(name, workload.description, system, [WORK_TOOL, *tools], conversations)


class _TextGenerator:
    """Generates seeded text. Each string has a random prefix, which prevents accidental cache hits."""

    def __init__(self, chars_per_token: float) -> None:
        self.chars_per_token = chars_per_token
        self.random = random.Random(0)
        self._corpus = " ".join(self.random.choices(_VOCABULARY.split(), k=2_000))

    def generate_text(self, tokens: float) -> str:
        """Return text of approximately `tokens` tokens."""
        length = max(round(tokens * self.chars_per_token), 8)
        start = self.random.randrange(len(self._corpus))
        serial = self.random.randrange(10**6)
        words = self._corpus[start:] + self._corpus * (length // len(self._corpus) + 1)
        return f"{serial:06} {words}"[:length]


def _generate_tool(name: str, tokens: int, generator: _TextGenerator) -> JSON:
    """Return a tool definition whose description pads it to `tokens` tokens."""
    properties = {"target": {"type": "string"}, "query": {"type": "string"}}
    tool = {"name": name, "description": "", "parameters": {"type": "object", "properties": properties}}
    bare_tokens = len(json.dumps(tool, separators=(",", ":"))) / generator.chars_per_token
    return {**tool, "description": generator.generate_text(tokens - bare_tokens)}


def _fill_from_catalog(tools: list[JSON], catalog: Sequence[JSON]) -> None:
    """Overwrite `tools` with definitions from `catalog`, cycling through it and adding suffixes to repeated names."""
    used_names = {WORK_TOOL["name"]}
    for tool, catalog_tool in zip(tools, cycle(catalog)):
        tool.update(catalog_tool)
        while tool["name"] in used_names:
            tool["name"] += f"_{len(used_names)}"
        used_names.add(tool["name"])


def _build_conversation(
    workload: Workload, groups: dict[str, list[JSON]], generator: _TextGenerator
) -> list[BenchStep]:
    steps: list[BenchStep] = []
    for stretch in workload.stretches * workload.repeat:
        for _ in range(stretch.run_count):
            offered = _select_tools(stretch, groups, generator.random)
            joins_turn = stretch.mid_loop and bool(steps)
            if joins_turn:  # The previous step then calls a tool instead of ending the turn.
                steps[-1] = replace(steps[-1], result=generator.generate_text(workload.result))
            steps += _build_stretch_steps(workload, stretch, offered, generator, starts_turn=not joins_turn)
    return steps


def _select_tools(stretch: Stretch, groups: dict[str, list[JSON]], rng: random.Random) -> tuple[str, ...]:
    tools = [WORK_TOOL]
    for group in stretch.tools:
        tools += groups[group]
    for group, count in stretch.pick.items():
        tools += rng.sample(groups[group], count)
    return tuple(dict.fromkeys(tool["name"] for tool in tools))


def _build_stretch_steps(
    workload: Workload, stretch: Stretch, offered: tuple[str, ...], generator: _TextGenerator, *, starts_turn: bool
) -> list[BenchStep]:
    """Return the steps of `stretch`. Each calls a tool, except the last, which ends the turn."""
    step_seconds = workload.seconds_per_step
    steps = []
    for _ in range(stretch.steps):
        output, result = generator.generate_text(workload.output), generator.generate_text(workload.result)
        steps.append(BenchStep(offered, output, result, pause=step_seconds, reasoning_tokens=workload.reasoning))
    steps[0] = replace(
        steps[0],
        prompt=generator.generate_text(workload.prompt) if starts_turn else None,
        pause=step_seconds + stretch.pause,
        retract_seconds=step_seconds * stretch.steps if stretch.back_off else None,
        fork=stretch.forks > 0,
        is_permanent=stretch.for_good,
    )
    steps[-1] = replace(steps[-1], result=None)
    return steps
