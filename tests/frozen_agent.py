"""The agent whose conversations are stored in `fixtures/frozen`, and the way each is continued."""

import json
from pathlib import Path

from harness import Session, Tool, Toolset

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "frozen" / "0.2.0"
SYSTEM_PROMPT = "Help with the files."
NEXT_PROMPT = "What is next?"
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


def create_tools():
    def create_tool(name, result="ok", **options):
        return Tool(name, f"The {name} tool.", SCHEMA, lambda **_: result, **options)

    return [
        *map(create_tool, ["read", "list", "late", "files.edit"]),
        create_tool("dump", result="A line of output.\n" * 200),
        create_tool("pay", approval=True),
        Toolset("git", [create_tool("commit")]),
    ]


def create_sub_agent_tool(model, connection):
    sub_agent = Session(
        model, tools=[Tool("refund", "Refunds.", SCHEMA, lambda **_: "ok", approval=True)], **connection
    )
    return sub_agent.as_tool("billing", "Handles billing.")


def get_resume_arguments(model, simulator):
    connection = {**simulator.connection, "clock": simulator.clock, "max_retries": 0}
    return {"model": model, "tools": [*create_tools(), create_sub_agent_tool(model, connection)], **connection}


def describe_session(session):
    """Return the state that an application can read from `session`, as JSON data."""
    return {
        "offered": sorted(session.offered),
        "pending": [[call.name, call.arguments] for call in session.pending],
        "messages": [[message.role, message.text] for message in session.messages],
        "cost": str(session.cost),
        "prompt_tokens": session.usage.prompt,
    }


def continue_session(session, simulator):
    """Approve the pending calls or send a prompt, and return the body of the conversation's own next request."""
    pending_calls = session.pending
    for call in pending_calls:
        session.approve(call)
    session.run(None if pending_calls else NEXT_PROMPT)
    return simulator.exchanges[-1].prompt.body


def read_json(path):
    return json.loads(path.read_text())
