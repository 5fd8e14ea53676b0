"""Conversations as release 0.1.0 stored them, each with the request that it would have sent next.

`python tests/version1.py`, with 0.1.0 (commit 20fcbf8) installed, wrote `fixtures/version1`. No later release can.
"""

import contextlib
import json
from pathlib import Path

from harness import Image, ProviderError, Session, Tool
from harness.testing import Call, Fault, Reply, Simulator

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "version1"
NEXT_PROMPT = "What is next?"
PNG = Image("image/png", "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")
SCHEMA = {
    "type": "object",
    "properties": {"path": {"$ref": "#/$defs/path"}, "lines": {"type": "array", "items": {"type": "integer"}}},
    "$defs": {"path": {"type": "string", "minLength": 1}},
}


def create_tools(inside_swap=lambda: None):
    def swap():
        inside_swap()
        return "Swapped. [Tool change] is only text here."

    plain = [Tool(name, f"The {name} tool.", handler=lambda: "ok") for name in ("read", "list", "late")]
    return [*plain, Tool("files.edit", "Edits.", SCHEMA, lambda **_: "ok"), Tool("swap", "Swaps.", handler=swap)]


def run_changes_scenario(session, simulator):
    """Every kind of change, between turns and inside a tool loop."""
    simulator.script(Reply(calls=[Call("read")], thinking="Hmm."), "Read.")
    session.run(["Read it.", PNG])
    session.retract("list")
    session.offer("files.edit")
    session.instruct("Answer in French.")
    session.remind("Be brief.")
    simulator.script(Reply("Swapping.", [Call("swap")], thinking="Hmm."), Call("late"), "Swapped.")
    session.run("Swap them.")
    session.offer("list")
    session.run("And again.")


def run_effort_scenario(session, simulator):
    run_changes_scenario(session, simulator)
    session.effort = "low"
    session.run("Think less.")


def run_switched_scenario(session, simulator):
    run_changes_scenario(session, simulator)
    session.switch("gemini-4-hydrogen", **simulator.connection)
    session.retract("late")
    session.run("On another model.")


def run_stepped_down_scenario(session, simulator):
    run_changes_scenario(session, simulator)
    simulator.off = ["system_messages", "tool_changes", "inline_tools"]
    session.retract("late")
    session.run("Without system messages.")


def run_compacted_scenario(session, simulator):
    run_changes_scenario(session, simulator)
    session.compact()
    session.retract("late")
    session.run("After the summary.")


def run_refused_scenario(session, simulator):
    run_changes_scenario(session, simulator)
    simulator.script(Fault(500), Fault(400, "Could not process image"), "Fine.", Reply())
    for prompt in ("Lost with the image.", ["Look.", PNG], "Never mind.", "Say nothing."):
        with contextlib.suppress(ProviderError):
            session.run(prompt)


def run_unanswered_scenario(session, simulator):
    run_changes_scenario(session, simulator)
    session.retract("late")
    simulator.script(Fault(500))
    with contextlib.suppress(ProviderError):
        session.run("This one fails.")
    session.offer("late")


def run_forked_scenario(session, simulator):
    run_changes_scenario(session, simulator)
    fork = session.fork(["late"])
    fork.run("A side task.")
    return fork


MODELS = [
    *(f"claude-{name}" for name in ("opus-5", "sonnet-5", "fable-5-2", "sonnet-5-5", "haiku-5-5")),
    *("gpt-6.2-sol", "gpt-5.4", "gemini-4-hydrogen", "gemini-3.8-flash", "gemini-3.5-flash"),
    *("openai-chat:gpt-5.2", "openai-chat:local-model"),
]
CASES = [
    *((model, run_changes_scenario, {}) for model in MODELS),
    *(
        ("claude-fable-5-2", run_changes_scenario, {"strategy": name})
        for name in ("resend", "reveal", "scope", "dispatch")
    ),
    *(
        ("claude-fable-5-2", scenario, {})
        for scenario in (
            run_effort_scenario,
            run_switched_scenario,
            run_stepped_down_scenario,
            run_compacted_scenario,
            run_refused_scenario,
            run_forked_scenario,
        )
    ),
    ("gpt-6.2-sol", run_effort_scenario, {}),
    ("gpt-6.2-sol", run_unanswered_scenario, {"predeclare": True}),
    ("claude-opus-5", run_changes_scenario, {"platform": "gateway"}),
    ("openai-chat:local-model", run_compacted_scenario, {"platform": "gateway"}),
]


def capture_conversation(model, scenario, options):
    def swap():
        session.retract("read")
        session.offer("late")
        session.instruct("Mind the gap.")

    with Simulator() as simulator:
        connection = {**simulator.connection, "clock": simulator.clock, "max_retries": 0}
        arguments = {"offered": ["read", "list", "swap"], "system": "Help.", **connection, **options}
        session = Session(model, tools=create_tools(swap), **arguments)
        text = (scenario(session, simulator) or session).dumps()
        connection["platform"] = options.get("platform", "direct")
        Session.loads(text, tools=create_tools(), **connection).run(NEXT_PROMPT)
        sent = simulator.exchanges[-1].prompt
    return {"journal": text, "platform": connection["platform"], "next_request": sent.body}


if __name__ == "__main__":
    for model, scenario, options in CASES:
        name = "-".join(
            [
                model.replace(":", "-"),
                scenario.__name__.removeprefix("run_").removesuffix("_scenario"),
                *map(str, options.values()),
            ]
        ).lower()
        (FIXTURE_DIRECTORY / f"{name}.json").write_text(
            json.dumps(capture_conversation(model, scenario, options)) + "\n"
        )
