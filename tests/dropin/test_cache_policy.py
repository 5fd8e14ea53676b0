"""The drop-in writes what will recur, with the TTL that costs least, and keeps the prefix through effort changes."""

import pytest
from agents import SYSTEM, build_tool_spec
from dropin.helpers import BREAKPOINT, LONG_TEXT, add_breakpoint, run_tool_loop, run_turn, transform_history
from support import get_last_body_text, get_last_prompt

from harness.simulator import Call, Reply

CACHING_CLIENTS = [("opus", {"cache_control": BREAKPOINT}), ("gpt", {"store": False})]


def append_reminder(history):
    return [*history, {"role": "user", "content": f"Reminder {len(history)}."}]


def append_marked_block(history):
    content = history[-1]["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    history[-1]["content"] = [*blocks, {"type": "text", "text": f"Reminder {len(history)}."}]
    add_breakpoint(history[-1])
    return history


def get_read_ratio(sim):
    return sim.exchanges[-1].usage.cache_read / sim.exchanges[-2].prompt.tokens


@pytest.mark.parametrize(
    ("kind", "options", "transform"),
    [*((*client, append_reminder) for client in CACHING_CLIENTS), ("opus", {}, append_marked_block)],
)
def test_the_history_before_a_transient_message_is_read(sim, create_agent, kind, options, transform):
    agent = create_agent(kind, **options)
    transform_history(agent, transform)
    run_tool_loop(sim, agent, ["read"], ["read"], ["read", "edit"], ["read", "edit"], ["read", "edit"])
    assert get_read_ratio(sim) > 0.99
    assert get_last_prompt(sim).text.count("Reminder") == 1


def test_a_later_conversation_excludes_the_transient_message_at_once(sim, create_agent):
    for _ in range(2):
        agent = create_agent("opus", cache_control=BREAKPOINT)
        transform_history(agent, append_reminder)
        run_tool_loop(sim, agent, ["read"], ["read"])
    assert "cache_control" not in sim.exchanges[-2].prompt.body


@pytest.mark.parametrize(("kind", "options"), CACHING_CLIENTS)
def test_a_sliding_window_writes_no_history(sim, create_agent, kind, options):
    agent, turn_indexes = create_agent(kind, **options), [0, 0]
    transform_history(agent, lambda history: history[turn_indexes[-3] :])
    sim.respond = lambda prompt: Reply("Fine.", thinking_tokens=20)
    for number in range(9):
        turn_indexes.append(len(agent.history))
        agent.run_step(["read"], f"{number}. {LONG_TEXT}")
    assert sim.exchanges[-1].usage.cache_write == 0
    assert sim.exchanges[-1].usage.cache_read > 0


def test_the_history_is_written_at_once_after_a_rare_edit(sim, create_agent):
    agent = create_agent("opus")
    run_turn(sim, agent, call_count=4)
    agent.history[0]["content"] = "A summary."
    run_turn(sim, agent)
    assert get_read_ratio(sim) > 0.99


def test_only_the_first_request_of_a_turn_writes_a_window_that_slides_each_turn(sim, create_agent):
    agent, turn_indexes = create_agent("opus"), [0]
    transform_history(agent, lambda history: history[turn_indexes[-2] :])
    for number in range(6):
        turn_indexes.append(len(agent.history))
        sim.script(Call("read"), Reply("Fine.", thinking_tokens=0))
        agent.run_step(["read"], f"{number}. {LONG_TEXT}")
        agent.run_step(["read"])
    assert get_read_ratio(sim) > 0.99
    assert sim.exchanges[-1].usage.cache_write == 0


def test_a_fifth_breakpoint_replaces_one_of_four_in_the_system_prompt(sim, create_agent):
    system = [{"type": "text", "text": SYSTEM, "cache_control": BREAKPOINT}] * 4
    run_turn(sim, create_agent("opus", system=system), call_count=3)
    assert get_read_ratio(sim) > 0.99


def test_an_entry_beyond_the_lookback_limit_is_read(sim, create_agent):
    agent = create_agent("opus", cache_control=BREAKPOINT)
    run_turn(sim, agent)
    agent.run_step(["read"], [{"type": "text", "text": "A block."}] * 25)
    assert get_read_ratio(sim) > 0.99


def test_repeated_pauses_extend_the_ttl_of_client_breakpoints(sim, create_agent):
    agent = create_agent("opus", system=[{"type": "text", "text": SYSTEM, "cache_control": BREAKPOINT}])
    transform_history(agent, lambda history: add_breakpoint(history[-1]) or history)
    for _ in range(5):
        sim.clock.advance(600)
        agent.run_step(["read"], "Go on.")
    assert get_read_ratio(sim) > 0.99
    assert get_last_body_text(sim).count('"1h"') == get_last_body_text(sim).count("cache_control")


@pytest.mark.parametrize(
    ("kind", "options", "field"), [("fable", {}, "output_config"), ("gpt", {"store": False}, "reasoning")]
)
def test_an_effort_change_is_appended(sim, create_agent, kind, options, field):
    agent = create_agent(kind, **options)
    for effort in ("low", "low", "high"):
        agent.options[field] = {"effort": effort}
        agent.run_step(["read"], "Go on.")
    assert get_read_ratio(sim) > 0.99
    assert get_last_prompt(sim).body[field] == {"effort": "low"}
    assert '"high"' in get_last_body_text(sim)


def test_suspension_keeps_a_prompt_that_an_implicit_cache_has_stored(sim, measure_ratio):
    """Removed definitions make the application lose, and the cache expires once in mid-conversation."""
    large_tools = [{**build_tool_spec(f"tool_{index}"), "description": LONG_TEXT[:900]} for index in range(3)]

    def scenario(make_agent):
        agent = make_agent("generate")
        sim.respond = lambda prompt: Call("read")
        for number in range(16):
            sim.clock.advance(4000 if number in (2, 10) else 1)
            agent.run_step(["read", *large_tools[: 3 if number < 2 else 0]], LONG_TEXT * 2)

    assert measure_ratio(scenario) <= 1.02
