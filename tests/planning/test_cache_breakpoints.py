"""Cache breakpoints produce cache hits within and across conversations."""

import pytest
from support import (
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    SONNET,
    get_last_prompt,
)

from harness import Tool
from harness.testing import Call, Reply


@pytest.mark.parametrize("model", [OPUS, SONNET, GPT])
def test_many_changes_and_a_long_batch_stay_within_the_lookback_window(create_session, sim, stub_tools, model):
    many_tools = [Tool(f"t{n}") for n in range(60)]
    session = create_session(model, tools=[stub_tools.a, *many_tools], offered=["a"], system=LONG_SYSTEM_PROMPT)
    session.run(LONG_SYSTEM_PROMPT)
    session.offer(many_tools)
    sim.script(Reply(calls=[Call("a")] * 60))
    session.run(["Part."] * 40)
    for before, after in zip(sim.exchanges, sim.exchanges[1:], strict=False):
        assert after.usage.cache_read == before.usage.cache_read + before.usage.cache_write > 0


@pytest.mark.parametrize(
    ("model", "system"),
    [(OPUS, LONG_SYSTEM_PROMPT), (OPUS, None), (GPT, LONG_SYSTEM_PROMPT)],
    ids=["claude", "tools-only", "gpt"],
)
def test_separate_conversations_share_their_tools_and_system_prompt(create_session, sim, model, system):
    for prompt in ("One.", "Two."):
        create_session(model, tools=[Tool("a", LONG_SYSTEM_PROMPT)], system=system).run(prompt)
    assert sim.exchanges[1].usage.cache_read > 0.99 * get_last_prompt(sim).tokens
