"""The detection and reporting of cache misses."""

import httpx2
import pytest
from support import (
    CHAT,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    every_adapter,
)

from harness import Conversation
from harness.testing import Call


@every_adapter
def test_unplanned_miss_is_reported_with_its_cost(create_session, sim, model):
    session = create_session(model, system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    sim.ignore = ["cache"]
    session.run("Two.")
    request_cost = session.requests[-1].bill
    assert request_cost.miss_reason.startswith("unplanned")
    assert request_cost.missed_tokens > 5000
    assert (request_cost.miss_cost is None) == (model == CHAT)
    assert "cache miss: unplanned" in session.explain()


@pytest.mark.parametrize("model", [OPUS, GPT])
def test_miss_includes_the_vendor_diagnostics(sim, model):
    conversation = Conversation(model, system=LONG_SYSTEM_PROMPT)
    for tools in (
        [],
        [{"type": "web_search_20250305", "name": "web_search"} if model == OPUS else {"type": "web_search"}],
    ):
        conversation.user("Go.")
        body = {**conversation.request(), **({"tools": tools} if tools else {})}  # Simulate a gateway's edit.
        conversation.receive(
            httpx2.post(f"{sim.url}/v1/{'messages' if model == OPUS else 'responses'}", json=body).json()
        )
    assert "the vendor says tools_changed" in conversation.explain()


@pytest.mark.parametrize(
    ("model", "fault", "mechanism"), [(OPUS, "change_cache", "native"), (GPT, "mask_cache", "mask")]
)
def test_mechanism_with_repeated_misses_is_disabled(create_session, sim, stub_tools, model, fault, mechanism):
    sim.ignore = [fault]
    names = [f"t{n}" for n in range(7)]
    session = create_session(model, tools=[stub_tools.create_tool(name) for name in names], system=LONG_SYSTEM_PROMPT)
    for name in names[:-1]:
        session.run("Warm.")
        session.run("Warm again.")
        session.retract(name)
        session.run("Change.")
    assert f"Not using {mechanism!r}: it kept missing" in session.explain()
    assert session.requests[-1].move.strategy == "notice"
    assert sim.exchanges[-1].usage.cache_read


def test_consecutive_large_additions_are_not_counted_as_misses(create_session, sim, stub_tools):
    create_session.refusals_expected, sim.off = True, ["tool_search"]  # Additions then follow the last breakpoint.
    large = iter(stub_tools.create_tool(f"large{n}", description="Large. " * 6000) for n in range(5))
    session = create_session(
        GPT, tools=[stub_tools.create_tool("more", lambda: session.offer(next(large)))], system=LONG_SYSTEM_PROMPT
    )
    sim.script(*[Call("more")] * 5)
    session.run("Go.")
    assert "unplanned" not in session.explain()
    assert "Not using 'native'" not in session.explain()
