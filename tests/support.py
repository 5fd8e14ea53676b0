import asyncio
import json
from pathlib import Path

import pytest

from harness import AsyncSession, Image, MessageStarted, Retry, Session, TextDelta, Tool

ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA_DIRECTORY.is_dir(), reason="../shared/data is absent")

OPUS, SONNET, FABLE = "claude-opus-5", "claude-sonnet-5", "claude-fable-5-2"
GPT, GEMINI, CHAT = "gpt-6.2-sol", "gemini-4-hydrogen", "openai-chat:local-model"
ADAPTER_MODELS = [OPUS, GPT, GEMINI, CHAT]
MODELS = [OPUS, SONNET, GPT, GEMINI, CHAT]
APPENDING_MODELS = [OPUS, SONNET, GPT, GEMINI]
every_adapter = pytest.mark.parametrize("model", ADAPTER_MODELS)
every_model = pytest.mark.parametrize("model", MODELS)
every_appending_model = pytest.mark.parametrize("model", APPENDING_MODELS)
every_session_class = pytest.mark.parametrize("kind", [Session, AsyncSession])

LONG_SYSTEM_PROMPT = "Follow the house style in everything that you write. " * 800  # Over every cache's minimum.
PNG = Image("image/png", "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")


class StubTools:
    """Creates tools on attribute access, and records their calls: `stub_tools.read` is a tool named "read"."""

    def __init__(self):
        self.executed = []

    def create_tool(self, name, action=None, description=None, parameters=None, **options):
        def handler(**arguments):
            self.executed.append(name)
            return action(**arguments) if action else f"{name} done"

        stub_tool = Tool(name, description or f"The {name} tool.", parameters or {"type": "object"}, handler, **options)
        setattr(self, name, stub_tool)
        return stub_tool

    def __getattr__(self, name):
        return self.create_tool(name)


def resolve_result(outcome):
    """Return the result of a session's method, running it first if it is a coroutine."""
    return asyncio.run(outcome) if asyncio.iscoroutine(outcome) else outcome


def collect_events(session, *args, **options):
    async def collect_async_events():
        return [event async for event in session.stream(*args, **options)]

    return (
        resolve_result(collect_async_events())
        if isinstance(session, AsyncSession)
        else list(session.stream(*args, **options))
    )


def get_last_prompt(sim):
    return sim.exchanges[-1].prompt


def get_last_body_text(sim):
    return json.dumps(get_last_prompt(sim).body)


def get_result_texts(sim):
    return [result.text for result in get_last_prompt(sim).results if result.text and "harness" not in result.call_id]


def get_strategies_used(session):
    return [entry.move.strategy for entry in session.requests if entry.purpose == "turn"]


def get_rewrite_reasons(session):
    return [entry.move.why for entry in session.requests if entry.rewrite]


def collect_streamed_texts(events):
    """Return the text of each message that `events` stream and do not discard, by message id."""
    texts = {}
    for event in events:
        match event:
            case MessageStarted(message_id):
                texts[message_id] = ""
            case TextDelta(text):
                texts[message_id] += text
            case Retry():
                texts.pop(event.message_id, None)
    return texts
