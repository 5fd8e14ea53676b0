"""The text and position of notices. Rerun benchmarks/behaviour.py before changing either."""

import pytest
from support import CHAT, OPUS, get_last_prompt

from harness.testing import Call


def get_last_message(sim):
    return get_last_prompt(sim).body["messages"][-1]


def test_notice_names_only_the_retracted_tool_and_precedes_the_prompt(sim, create_session, stub_tools):
    session = create_session(CHAT, tools=[stub_tools.read, stub_tools.edit])
    session.run("First.")
    session.retract("edit")
    session.run("Second.")
    notice = "[Tool change] No longer available: `edit`. The other tools still work."
    assert get_last_message(sim) == {"role": "user", "content": f"{notice}\n\nSecond."}


@pytest.mark.parametrize("initial_names", [["read"], []])
def test_first_offer_in_a_new_tool_list_gets_a_notice(sim, create_session, stub_tools, initial_names):
    session = create_session(CHAT, tools=[stub_tools.read, stub_tools.edit], offered=initial_names)
    session.run("First.")
    assert get_last_message(sim)["content"] == "First."
    session.offer("edit")
    session.run("Second.")
    assert get_last_message(sim)["content"] == "[Tool change] The list of tools has been updated.\n\nSecond."


def test_native_first_offer_gets_no_notice(sim, create_session, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.read])
    session.run("First.")
    session.offer(stub_tools.edit)
    session.run("Second.")
    assert "[Tool change]" not in str(get_last_prompt(sim).body)


def test_reoffer_in_a_new_tool_list_names_the_tool(sim, create_session, stub_tools):
    session = create_session(CHAT, tools=[stub_tools.read, stub_tools.edit], strategy="resend")
    session.run("First.")
    session.retract("edit")
    session.run("Second.")
    session.offer("edit")
    session.run("Third.")
    assert get_last_message(sim)["content"] == "[Tool change] Now available: `edit`.\n\nThird."


@pytest.mark.parametrize(("model", "platform"), [(CHAT, "gateway"), ("llama-cpp:local-model", "direct")])
def test_notice_is_appended_to_the_tool_result_on_a_local_model(sim, create_session, stub_tools, model, platform):
    stub_tools.create_tool("read", action=lambda: session.retract("edit") or "Read.")
    session = create_session(model, platform=platform, tools=[stub_tools.read, stub_tools.edit])
    sim.script(Call("read"), "Done.")
    session.run("Go.")
    assert get_last_message(sim)["role"] == "tool"
    assert "No longer available: `edit`." in get_last_message(sim)["content"]


@pytest.mark.parametrize(
    ("retracted", "notice"),
    [
        (1, "No longer available: `tool0`. The other tools still work."),
        (299, "299 tools are no longer available. Those left at this point: `tool299`."),
        (300, "300 tools are no longer available. Those left at this point: none."),
    ],
)
def test_notice_stays_short_with_hundreds_of_tools(sim, create_session, stub_tools, retracted, notice):
    tools = [stub_tools.create_tool(f"tool{number}") for number in range(300)]
    session = create_session(CHAT, tools=tools)
    session.run("First.")
    session.retract(tools[:retracted])
    session.run("Second.")
    assert get_last_message(sim)["content"] == f"[Tool change] {notice}\n\nSecond."
