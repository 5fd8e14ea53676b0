"""Late tools on vLLM, SGLang and DeepSeek's Messages API, which stay off until a rule enables them."""

import pytest
from support import LONG_SYSTEM_PROMPT, get_last_body_text, get_last_prompt, get_rewrite_reasons

from harness import Session
from harness.simulator import first_difference
from harness.testing import Call

MESSAGE_TOOLS, REFERENCES = {"native": True, "inline": True}, {"reveal": True, "deferral": True}
VLLM_DEEPSEEK, DEEPSEEK_MESSAGES = "vllm:deepseek-ai/DeepSeek-V4-Flash", "deepseek-anthropic:deepseek-flash"
ROUTES = {
    VLLM_DEEPSEEK: MESSAGE_TOOLS,
    "sglang:deepseek-ai/DeepSeek-V4-Flash": MESSAGE_TOOLS,
    "sglang:moonshotai/Kimi-K3": MESSAGE_TOOLS,
    "vllm:zai-org/GLM-5.3": REFERENCES,
    "sglang:zai-org/GLM-5.3": REFERENCES,
    DEEPSEEK_MESSAGES: {"native": True, "deferral": True},
}


@pytest.fixture
def start_session(create_session, sim, stub_tools):
    def start_session(model, offered=("read",), **options):
        if model != DEEPSEEK_MESSAGES:
            sim.chat_server = model.partition(":")[0]
        tools = [stub_tools.read, stub_tools.edit, stub_tools.sql]
        session = create_session(model, tools=tools, offered=list(offered), system=LONG_SYSTEM_PROMPT, **options)
        session.run("One.")
        return session

    return start_session


@pytest.mark.parametrize("model", ROUTES)
def test_first_offer_sends_a_new_list_by_default(start_session, model):
    session = start_session(model)
    session.offer("edit")
    session.run("Two.")
    assert get_rewrite_reasons(session) == ["the first offer of 'edit' cannot be appended here"]


@pytest.mark.parametrize(("model", "capabilities"), ROUTES.items())
def test_enabled_route_appends_between_turns_and_in_a_tool_loop(start_session, sim, stub_tools, model, capabilities):
    stub_tools.create_tool("edit", lambda: session.offer("sql"))
    session = start_session(model, capabilities=capabilities)
    session.offer("edit")
    sim.script(Call("edit"), Call("sql"), "Done.")
    session.run("Two.")
    assert stub_tools.executed == ["edit", "sql"]
    assert {"edit", "sql"} <= get_last_prompt(sim).callable
    assert get_rewrite_reasons(session) == []
    assert first_difference(sim.exchanges[0].prompt, get_last_prompt(sim)) is None


def test_developer_message_precedes_the_question(start_session, sim):
    session = start_session(VLLM_DEEPSEEK, capabilities=MESSAGE_TOOLS)
    session.offer("edit")
    session.run("Two.")
    assert [message["role"] for message in get_last_prompt(sim).body["messages"][-2:]] == ["developer", "user"]


def test_offer_after_an_empty_list_sends_a_new_list(start_session, sim):
    session = start_session(VLLM_DEEPSEEK, offered=(), capabilities=MESSAGE_TOOLS)
    session.offer("edit")
    session.run("Two.")
    assert len(get_last_prompt(sim).body["tools"]) == 1


def test_forced_late_tool_moves_to_the_list_on_vllm(start_session, sim):
    session = start_session(VLLM_DEEPSEEK, capabilities=MESSAGE_TOOLS)
    session.offer("edit")
    session.switch(VLLM_DEEPSEEK, capabilities=MESSAGE_TOOLS, tool_choice=["edit"])
    sim.script(Call("edit"), "Done.")
    session.run("Two.")
    assert get_rewrite_reasons(session) == ["tool_choice can force only the tools in this model's list"]


def test_redefinition_sends_a_new_list_on_sglang(start_session, stub_tools):
    session = start_session("sglang:moonshotai/Kimi-K3", capabilities=MESSAGE_TOOLS)
    session.offer(stub_tools.create_tool("read", description="Reads faster."))
    session.run("Two.")
    assert get_rewrite_reasons(session) == ["a new version of 'read' cannot be appended here"]


def test_family_without_late_tools_sends_a_new_list_even_if_enabled(start_session):
    session = start_session("vllm:Qwen/Qwen3-8B", capabilities=MESSAGE_TOOLS)
    session.offer("edit")
    session.run("Two.")
    assert len(get_rewrite_reasons(session)) == 1


def test_deepseek_gets_a_notice_instead_of_a_removal_item(start_session, sim):
    session = start_session(DEEPSEEK_MESSAGES, offered=("read", "edit"), capabilities=ROUTES[DEEPSEEK_MESSAGES])
    session.retract("edit")
    session.run("Two.")
    assert "tool_removal" not in get_last_body_text(sim)


def test_anthropic_provider_at_deepseeks_url_stays_a_gateway():
    with Session("anthropic:deepseek-flash", base_url="https://api.deepseek.com/anthropic", api_key="dummy") as session:
        assert "is not recognised" in session.explain()
