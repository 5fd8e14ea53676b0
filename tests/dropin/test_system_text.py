"""The drop-in moves the varying text of a system prompt after the cached prefix."""

import pytest
from agents import SYSTEM, Chat
from dropin.helpers import BREAKPOINT, LONG_TEXT, count_reasoning, run_tool_loop
from support import get_last_body_text, get_last_prompt

from harness import ConfigError, Store
from harness.dropin import RequestOptimizer
from harness.simulator import Call, Reply

MODES = ["plan", "build", "test", "ship"]
LATE_SYSTEM_CASES = [
    ("opus", {}),
    ("fable", {}),
    ("gpt", {"store": False}),
    ("old-gpt", {"store": False}),
    ("chat", {}),
]


def run_with_paragraphs(sim, agent, paragraphs):
    for paragraph in paragraphs:
        agent.system = f"{SYSTEM}\n\n## Status\n{paragraph}\n\nBe brief."
        sim.script(Reply(calls=[Call("read")], thinking_tokens=20))
        agent.run_step(["read"], LONG_TEXT)


def run_with_modes(sim, agent, modes=MODES):
    run_with_paragraphs(sim, agent, [f"The mode is {mode}." for mode in modes])


def get_last_system_text(sim):
    return [block.text for block in get_last_prompt(sim).blocks if block.kind == "system"][-1]


@pytest.mark.parametrize(("kind", "options"), LATE_SYSTEM_CASES)
def test_a_varying_paragraph_follows_the_cached_history(sim, create_agent, kind, options):
    run_with_modes(sim, create_agent(kind, **options))
    assert get_last_system_text(sim) == "## Status\nThe mode is ship."
    assert get_last_prompt(sim).text.count("The mode is") == 1
    assert sim.exchanges[-1].usage.cache_read > 0.8 * sim.exchanges[-2].prompt.tokens


def test_a_later_conversation_is_split_from_its_first_request(sim, create_agent):
    run_with_modes(sim, create_agent("opus"))
    run_with_modes(sim, create_agent("opus"), ["review"])
    assert get_last_system_text(sim) == "## Status\nThe mode is review."


def test_cleared_messages_are_resent_by_another_process(sim, create_agent, create_dropin_client, tmp_path):
    agent = create_agent("fable")
    clients = [create_dropin_client(store=Store(f"sqlite:///{tmp_path}/state.db")) for _ in range(2)]
    for number in range(19):
        agent.connect(sim.url, clients[number % 2])
        run_with_paragraphs(sim, agent, [f"Step {number}."])
    assert get_last_body_text(sim).count("clear_at") == 18
    assert count_reasoning(sim.exchanges[-1]) == 17


def test_an_unverified_conversation_gets_no_earlier_moved_text(sim, create_agent):
    sim.respond = lambda prompt: Reply("Fine.", thinking_tokens=0)
    agent = create_agent("sonnet", system=None)
    agent.model = "claude-opus-4-8"
    for name in ("Ann", "Bob", "Cy"):
        agent.system = f"{SYSTEM}\n\nThe user is {name}."
        agent.run_step(["read"], "Hello")
    assert get_last_system_text(sim) == "The user is Cy."
    assert "Bob" not in get_last_body_text(sim)


def test_reasoning_from_an_unmodified_request_is_kept(sim, create_agent):
    """The first conversation leaves a layout and an unread cache write, which suspends the rewrites."""
    run_with_modes(sim, create_agent("fable"), ["plan", "build"])
    sim.clock.advance(400)
    run_with_modes(sim, create_agent("fable"), ["test", "test"])
    assert "clear_at" not in str(sim.exchanges[-2].prompt.body)
    assert count_reasoning(sim.exchanges[-1]) == 1


def test_varying_instructions_keep_all_reasoning(sim, create_agent):
    run_with_modes(sim, create_agent("gpt", store=False))
    assert count_reasoning(sim.exchanges[-1]) == 3


@pytest.mark.parametrize("kind", ["gpt", "old-gpt"])
def test_the_instructions_of_a_stored_request_are_not_moved(sim, create_agent, kind):
    run_with_modes(sim, agent := create_agent(kind))
    assert get_last_prompt(sim).body["instructions"] == agent.system


@pytest.mark.parametrize("model", ["gpt-6.2-sol", "gpt-6.1-sol"])
def test_a_stored_input_has_exactly_the_current_text_of_a_developer_message(sim, create_agent, model):
    agent = create_agent("gpt", system=None)
    agent.model, agent.history = model, [{"role": "developer"}]
    for mode in MODES:
        agent.history[0]["content"] = f"{SYSTEM}\n\nThe mode is {mode}."
        sim.script(Reply(calls=[Call("read")], thinking_tokens=20))
        agent.run_step(["read"], LONG_TEXT)
    assert get_last_prompt(sim).body["input"][-1]["content"][0]["text"] == "The mode is ship."
    assert get_last_body_text(sim).count("The mode is") == 1
    assert count_reasoning(sim.exchanges[-1]) >= 2
    assert sim.exchanges[-1].usage.cache_read > 0.8 * sim.exchanges[-2].prompt.tokens


@pytest.mark.parametrize("options", [{}, {"cache_control": BREAKPOINT}])
def test_a_numeric_line_precedes_the_question_without_late_system_messages(sim, create_agent, options):
    agent = create_agent("sonnet", **options)
    sim.respond = lambda prompt: "Fine."
    for minute in range(5):
        agent.system = f"{SYSTEM}\nIt is 10:0{minute}."
        agent.run_step([], "Hello")
    assert get_last_prompt(sim).last_user_text == "It is 10:04.\nHello"
    assert sim.exchanges[-1].usage.cache_read > 0.95 * get_last_prompt(sim).tokens


@pytest.mark.parametrize(("move_system", "expected"), [("auto", "Done."), ("all", "Done.\n\nIt is 10:02.")])
def test_a_local_server_gets_moved_text_after_a_result_only_as_an_option(
    sim, create_dropin_client, move_system, expected
):
    agent = Chat("qwen3", sim.url, create_dropin_client(platform="llama-cpp", move_system=move_system))
    for minute in range(3):
        agent.system = f"{SYSTEM}\nIt is 10:0{minute}."
        run_tool_loop(sim, agent, ["read"])
    assert get_last_prompt(sim).body["messages"][-1]["content"] == expected


@pytest.mark.parametrize(
    ("kind", "move_system", "is_moved"), [("sonnet", "auto", False), ("sonnet", "all", True), ("opus", "none", False)]
)
def test_move_system_selects_the_moved_text(sim, create_agent, create_dropin_client, kind, move_system, is_moved):
    run_with_modes(sim, create_agent(kind, create_dropin_client(move_system=move_system)))
    assert ("The mode is" not in str(get_last_prompt(sim).body["system"])) == is_moved


def test_an_unknown_move_system_value_is_rejected():
    with pytest.raises(ConfigError, match="move_system 'yes'"):
        RequestOptimizer(move_system="yes")


def test_a_long_paragraph_that_changes_once_is_not_moved(sim, create_agent):
    run_with_paragraphs(sim, create_agent("opus"), ["Old. " * 200] * 3 + ["New. " * 200] * 2)
    assert "clear_at" not in get_last_body_text(sim)


def test_a_paragraph_that_stops_changing_returns_to_the_top(sim, create_agent):
    run_with_paragraphs(sim, create_agent("opus"), ["Old. " * 2500] + ["New. " * 2500] * 9)
    assert "clear_at" in str(sim.exchanges[2].prompt.body)
    assert "clear_at" not in get_last_body_text(sim)
