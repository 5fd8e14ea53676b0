"""The scripted conversation that every real client plays: 30 requests and five tool changes."""

from dataclasses import dataclass
from random import Random

REQUEST_COUNT = 30
RESULT_LINE_COUNT = 50
_WORDS = (
    "account address amount approval balance batch carrier contract credit currency customer deadline delivery "
    "discount dispute estimate invoice item ledger limit order owner parcel payment period policy price quantity "
    "receipt record refund region report request review schedule status supplier total warehouse"
)
_TOOL_GROUPS = {
    "base": [
        "search_docs",
        "read_doc",
        "list_orders",
        "get_order",
        "get_customer",
        "list_notes",
        "add_note",
        "get_rate",
    ],
    "billing": ["get_invoice", "list_payments", "issue_refund"],
    "shipping": ["track_parcel", "list_carriers", "book_pickup"],
    "reports": ["run_report", "export_report", "share_report"],
}
# The groups of each phase: two additions, a removal, a replacement, and the return of a removed group.
_PHASE_GROUPS = [
    ["base"],
    ["base", "billing"],
    ["base", "billing", "shipping"],
    ["base", "shipping"],
    ["base", "reports"],
    ["base", "billing", "reports"],
]


@dataclass(frozen=True)
class ScriptedCall:
    """A tool call of the model, and the result that the client's tool must return for it."""

    name: str
    arguments: dict
    result: str


@dataclass(frozen=True)
class Turn:
    """A user message, the tools to offer with it, one call for each request, and the model's final answer."""

    prompt: str
    tool_names: list[str]
    calls: list[ScriptedCall]
    answer: str


@dataclass(frozen=True)
class Conversation:
    """`tools` maps a name to its `name`, `description` and `parameters`. Each call has a unique `query` argument."""

    system: str
    tools: dict[str, dict]
    turns: list[Turn]

    def list_steps(self) -> list[tuple[Turn, ScriptedCall | None]]:
        """Return the turn of each request, and the call that the model responds with, or None for the answer."""
        return [(turn, call) for turn in self.turns for call in [*turn.calls, None]]


def build_conversation(calls_per_turn: int = 4) -> Conversation:
    random, words = Random(0), _WORDS.split()

    def generate_text(sentence_count: int, separator: str = " ") -> str:
        return separator.join(" ".join(random.choices(words, k=12)).capitalize() + "." for _ in range(sentence_count))

    sections = [f"## Policy {number}\n{generate_text(6)}" for number in range(1, 11)]
    system = "\n\n".join(["You are the support agent of an online shop.", *sections])
    tools = {}
    for name in (name for names in _TOOL_GROUPS.values() for name in names):
        properties = {
            "query": {"type": "string", "description": generate_text(1)},
            "limit": {"type": "integer", "description": generate_text(1)},
        }
        parameters = {"type": "object", "properties": properties, "required": list(properties)}
        tools[name] = {"name": name, "description": generate_text(3), "parameters": parameters}

    turns, turn_count = [], REQUEST_COUNT // (calls_per_turn + 1)
    for number in range(1, turn_count + 1):
        groups = _PHASE_GROUPS[(number - 1) * len(_PHASE_GROUPS) // turn_count]
        names = [name for group in groups for name in _TOOL_GROUPS[group]]
        calls = [
            ScriptedCall(name, {"query": f"case {number}.{index}", "limit": 20}, generate_text(RESULT_LINE_COUNT, "\n"))
            for index, name in enumerate(names[-calls_per_turn:], 1)
        ]
        turns.append(Turn(generate_text(3), names, calls, generate_text(4)))
    return Conversation(system, tools, turns)
