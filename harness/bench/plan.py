"""The benchmark plan: the list of requests to which every workload and trace is converted."""

from dataclasses import dataclass, field
from itertools import pairwise

from harness.model.content import JSON

MAX_STEPS = 20_000
SECONDS_PER_STEP = 5
CONTINUATION_PROMPT = "Go on."

WORK_TOOL: JSON = {
    "name": "work",
    "description": "Do the next step of the task.",
    "parameters": {"type": "object", "properties": {"input": {"type": "string"}}},
}
"""The target of every scripted call. It is always offered, since cost does not depend on which tool is called."""


@dataclass(frozen=True)
class BenchStep:
    """One request and its reply."""

    offered: tuple[str, ...]
    output: str
    """The model's output: the call's argument, or the final reply if `result` is None."""
    result: str | None
    """The tool result."""
    prompt: str | None = None
    """The user's message, if this step starts a turn."""
    pause: float = 0
    """The seconds since the previous request."""
    retract_seconds: float | None = None
    """If set, the cooldown after which the tools retracted at this step are offered again."""
    fork: bool = False
    """Whether the turn starts in a new fork of the conversation."""
    is_permanent: bool = False
    """Whether the tools removed at this step are retracted with `for_good=True`."""
    reasoning_tokens: int = 0
    """The reasoning tokens that the model generates before `output`."""


@dataclass(frozen=True)
class BenchPlan:
    """A list of independent conversations that share one set of tool definitions."""

    name: str
    description: str
    system: str = field(repr=False)
    tools: list[JSON] = field(repr=False)
    conversations: list[list[BenchStep]] = field(repr=False)
    caveats: tuple[str, ...] = ()
    """Sentences for the report that state what the plan omits from the original run."""
    has_exact_tokens: bool = False
    """Whether the workload defines its sizes in each model's own tokens, so that they are not estimates."""

    @property
    def steps(self) -> list[BenchStep]:
        """The steps of all conversations, concatenated."""
        return [step for steps in self.conversations for step in steps]

    @property
    def change_indexes(self) -> list[int]:
        """The indexes in `steps` at which the tool set differs from that of the conversation's previous request."""
        indexes, start = [], 0
        for steps in self.conversations:
            for index, (previous, step) in enumerate(pairwise(steps), start + 1):
                if set(step.offered) != set(previous.offered):
                    indexes.append(index)
            start += len(steps)
        return indexes
