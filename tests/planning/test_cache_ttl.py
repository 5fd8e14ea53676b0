"""Cache TTL selection and keep-alive requests."""

import asyncio
import time
from decimal import Decimal

import pytest
from support import (
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    get_last_prompt,
    resolve_result,
)

from harness import AsyncSession, Session


@pytest.mark.parametrize(("model", "ttl", "price"), [(OPUS, "1h", "10"), (GPT, "12h", "5")])
def test_explicit_ttl_is_billed_at_the_long_write_price(create_session, sim, model, ttl, price):
    session = create_session(model, system=LONG_SYSTEM_PROMPT, cache_ttl=ttl)
    session.run("One.")
    write = session.usage.cache_write * Decimal(price) / 10**6
    assert write < session.cost < write * Decimal("1.02")
    sim.clock.advance(3000)
    session.run("Two.")
    assert sim.exchanges[1].usage.cache_read


@pytest.mark.parametrize(
    ("model", "pause", "uses_long_ttl"),
    [(OPUS, 600, True), (OPUS, 200, False), (OPUS, 5000, False), (GPT, 5000, False)],
)
def test_long_ttl_is_selected_on_a_cold_request_if_cost_effective(create_session, sim, model, pause, uses_long_ttl):
    session = create_session(model, system=LONG_SYSTEM_PROMPT)
    for _ in range(5):
        session.run("Go.")
        sim.clock.advance(pause)
    assert [entry.cache_ttl for entry in session.requests] == [None, None, *[3600 if uses_long_ttl else None] * 3]
    assert bool(sim.exchanges[-1].usage.cache_read) == (pause < 5000)


@pytest.mark.parametrize("model", [OPUS, GPT])
def test_keep_alives_preserve_the_cache_until_they_cost_as_much_as_a_miss(create_session, sim, model):
    session = create_session(model, system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    first = session.cost
    for _ in range(4):
        sim.clock.advance(session.keep_warm())
    session.run("Two.")
    assert sim.exchanges[-1].usage.cache_read
    before = session.cost
    while delay := session.keep_warm():
        sim.clock.advance(delay)
    assert 0.8 * float(first) < float(session.cost - before) < 1.05 * float(first)


@pytest.mark.parametrize("session_class", [Session, AsyncSession])
def test_background_keep_alive_runs_only_when_enabled(create_session, sim, session_class):
    def get_offset_time():
        return time.monotonic() + offset[0]

    async def run_session(keep_alive):
        session = create_session(
            OPUS, session_class, system=LONG_SYSTEM_PROMPT, keep_alive=keep_alive, clock=get_offset_time
        )
        sim.script(lambda prompt: offset.insert(0, offset[0] + 269.9) or "A slow reply.")
        if asyncio.iscoroutine(run := session.run("Go.")):
            await run
        for _ in range(100 if keep_alive else 6):
            await asyncio.sleep(0.05)
            if len(session.requests) > 1:
                break
        return [entry.purpose for entry in session.requests]

    offset = [0.0]
    assert resolve_result(run_session(False)) == ["turn"]
    assert resolve_result(run_session(True)) == ["turn", "keep-alive"]


def test_ttl_passed_on_resume_applies_immediately(create_session, sim):
    session = create_session(GPT, system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    with Session.loads(session.dumps(), cache_ttl="12h", clock=sim.clock, **sim.connection) as loaded:
        loaded.run("Two.")
    assert get_last_prompt(sim).body["prompt_cache_options"]["ttl"] == "12h"
