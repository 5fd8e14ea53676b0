"""The techniques for changing tools, and what each sends at every step. The README describes them."""

from dataclasses import asdict

from clients.wire import build_definition

from harness.bench.plan import BenchPlan, BenchStep

PORTABLE = "portable"
OPUS, SONNET, GPT, GEMINI = "claude-opus-5", "claude-sonnet-5", "gpt-6.2-sol", "gemini-4-hydrogen"
APIS = {OPUS: "anthropic", SONNET: "anthropic", GPT: "openai", GEMINI: "gemini"}

_VENDOR_SPECIFIC = {OPUS: ["inline", "deferred"], SONNET: ["grown"], GPT: ["additional"], GEMINI: ["grown"]}
# By peer and model, the techniques that it has besides the two that every peer has.
_PEER_TECHNIQUES = {
    "anthropic-runner": {OPUS: ["inline"], SONNET: []},
    "langchain": _VENDOR_SPECIFIC,
    "litellm": _VENDOR_SPECIFIC,
    "openai-agents": {model: [] for model in APIS},
    "pydantic-ai": {model: ["capabilities"] for model in APIS},
}


def list_available(peer: str, model: str) -> list[str]:
    if model not in _PEER_TECHNIQUES[peer]:
        return []
    return [PORTABLE, "declared", *_PEER_TECHNIQUES[peer][model]]


def lacks_allow_list(peer: str, api: str) -> bool:
    return api == "anthropic" or (peer, api) == ("pydantic-ai", "gemini")


def build_script(plan: BenchPlan, steps: list[BenchStep], api: str, technique: str) -> list[dict]:
    """Each step, with the tools to `declare` and `defer`, an `allow` list and a vendor's `item` to append first."""
    tools = {tool["name"]: build_definition(api, tool) for tool in plan.tools}

    def sort_names(names: set[str]) -> list[str]:
        return [name for name in tools if name in names]

    first = set(steps[0].offered)
    before, ever_offered = first, first
    fork_state = None
    moves = []
    for step in steps:
        if step.fork:  # Every fork starts from where the first one did.
            fork_state = fork_state or (before, ever_offered)
            before, ever_offered = fork_state
        offered = set(step.offered)
        added, removed, new = (
            sort_names(offered - before),
            sort_names(before - offered),
            sort_names(offered - ever_offered),
        )
        before, ever_offered = offered, ever_offered | offered

        declared = {PORTABLE: offered, "declared": set(tools), "grown": ever_offered}.get(technique, first)
        move = {**asdict(step), "declare": sort_names(declared), "defer": [], "allow": None, "item": None}
        if technique == "deferred":
            move["defer"] = sort_names(set(tools) - first)
            move["item"] = _build_claude_changes(removed, added, by_value={})
        elif technique == "inline":
            move["item"] = _build_claude_changes(removed, added, by_value={name: tools[name] for name in new})
        elif technique == "additional" and new:
            move["item"] = {"type": "additional_tools", "role": "developer", "tools": [tools[name] for name in new]}

        shows_too_much = not offered >= declared | ever_offered
        if technique in ("declared", "grown", "additional") and shows_too_much:
            move["allow"] = list(step.offered)
        moves.append(move)
    return moves


def _build_claude_changes(removed: list[str], added: list[str], by_value: dict[str, dict]) -> dict | None:
    blocks = [{"type": "tool_removal", "tool": {"type": "tool_reference", "name": name}} for name in removed]
    for name in added:
        if name in by_value:
            tool = {"type": "tool_definition", "definition": by_value[name]}
        else:
            tool = {"type": "tool_reference", "name": name}
        blocks.append({"type": "tool_addition", "tool": tool})
    return {"role": "system", "content": blocks} if blocks else None


def add_notices(moves: list[dict]) -> list[dict]:
    """Where no allow-list can be sent, a line after the prompt or the last result says which tools are on offer."""
    result: list[dict] = []
    allowed = None
    for original in moves:
        move = {**original, "allow": None}
        if original["allow"] != allowed or (original["fork"] and allowed):
            allowed = original["allow"]
            notice = f"\nUse only these tools: {', '.join(allowed)}." if allowed else "\nUse any tool."
            if move["prompt"]:
                move["prompt"] += notice
            else:
                result[-1]["result"] += notice
        result.append(move)
    return result
