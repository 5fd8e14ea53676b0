"""Offering, retracting and billing tools that the vendor executes."""

from decimal import Decimal

import pytest
from support import (
    APPENDING_MODELS,
    CHAT,
    GEMINI,
    GPT,
    OPUS,
    PNG,
    SONNET,
    collect_events,
    every_appending_model,
    get_last_body_text,
    get_last_prompt,
    get_rewrite_reasons,
)

from harness import ConfigError, HostedMCP, HostedTool, Session, WebSearch
from harness.testing import Reply

TOKEN, URL = "token-0123456789", "https://mcp.example/key-0123456789"


def create_tracker_server(*tools):
    return HostedMCP("tracker", url=URL, token=TOKEN, tools=tools)


def get_callable_hosted_tools(sim):
    return {
        name.replace("google", "web")
        for name in get_last_prompt(sim).callable
        if name not in ("a", "call_tool") and "harness" not in name
    }


@pytest.mark.parametrize(
    ("model", "strategy"),
    [(model, strategy) for model in APPENDING_MODELS for strategy in ("auto", "notice", "dispatch", "resend")],
)
@pytest.mark.parametrize("create_tool", [WebSearch, create_tracker_server])
def test_hosted_tool_retraction_is_enforced_by_the_vendor(
    create_session, sim, stub_tools, model, strategy, create_tool
):
    tool = create_tool()
    session = create_session(model, tools=[stub_tools.a, tool], offered=["a"], strategy=strategy)
    session.run("One.")
    assert get_last_prompt(sim).visible.isdisjoint({"web_search", "google_search", "tracker"})
    for _ in range(2):
        with session.phase("a", tool):
            sim.script(Reply("Found it.", hosted=[tool.name]))
            session.run("Two.")
            assert get_callable_hosted_tools(sim) == {tool.name}
        session.run("Three.")
        assert get_callable_hosted_tools(sim) == set()
    assert not any(secret in session.dumps() + session.explain() for secret in (TOKEN, URL))
    if strategy == "auto":
        assert len(get_rewrite_reasons(session)) == {OPUS: 0, GPT: 1, SONNET: 4, GEMINI: 4}[model]


@every_appending_model
def test_single_tool_of_a_hosted_server_can_be_retracted(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, create_tracker_server("list", "close")])
    session.run("One.")
    session.retract("tracker.close")
    session.run("Two.")
    assert TOKEN in get_last_body_text(sim)
    if model == OPUS:
        assert '{"type": "mcp_tool_reference", "server_name": "tracker", "name": "close"}' in get_last_body_text(sim)
        assert not get_rewrite_reasons(session)
    else:
        assert "close" not in str(get_last_prompt(sim).body["tools"])


def test_hosted_server_that_is_not_passed_on_resume_is_dropped(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a, create_tracker_server()])
    session.run("One.")
    with Session.loads(session.dumps(), tools=[stub_tools.a], clock=sim.clock, **sim.connection) as resumed:
        resumed.run("Two.")
    assert "tracker" not in str(get_last_prompt(sim).body["tools"])


def test_searches_are_billed(create_session, sim):
    session = create_session(OPUS, tools=[WebSearch()])
    sim.script(Reply("Found it.", hosted=["web_search"]))
    assert Decimal("0.01") < session.run("Go.").cost < Decimal("0.03")


def test_unsupported_hosted_tool_is_a_config_error(create_session, sim, stub_tools):
    code = HostedTool("code", gemini={"type": "code_execution"})
    with pytest.raises(ConfigError, match="cannot run on openai-chat"):
        create_session(CHAT, tools=[WebSearch()])
    session = create_session(GEMINI, tools=[stub_tools.a, code])
    with pytest.raises(ConfigError, match="cannot run on anthropic"):
        session.switch(OPUS, **sim.connection)
    session.retract(code)
    session.switch(OPUS, **sim.connection)
    session.run("Go.")
    assert "code" not in get_last_body_text(sim)
    with pytest.raises(ConfigError, match="would be stored"):
        HostedTool("raw", openai={"type": "mcp", "authorization": TOKEN})


def test_vendor_tool_search_is_rejected_while_any_tool_is_withheld(create_session, sim, stub_tools):
    search = HostedTool(
        "search", anthropic={"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    )
    session = create_session(OPUS, tools=[stub_tools.a, stub_tools.b, search], offered=["a", "search"])
    with pytest.raises(ConfigError, match="withheld"):
        session.run("Go.")
    session.offer("b")
    assert session.run().stop == "end"


@pytest.mark.parametrize("model", [OPUS, GPT, GEMINI])
@pytest.mark.parametrize("streamed", [False, True])
def test_search_citations_are_reported_and_the_reply_is_replayed(create_session, sim, model, streamed):
    session = create_session(model, tools=[WebSearch()])
    sim.script(Reply("Found it.", hosted=["web_search"]))
    result = collect_events(session, "One.")[-1] if streamed else session.run("One.")
    assert [(citation.url, citation.title) for citation in result.citations] == [
        ("https://example.com/simulated", "A simulated source")
    ]
    assert session.run("Two.").citations == ()
    assert "https://example.com/simulated" in get_last_body_text(sim)


def test_generated_image_is_a_complete_reply_with_unknown_cost(create_session, sim):
    session = create_session(GPT, tools=[HostedTool("draw", openai={"type": "image_generation"})])
    sim.script(Reply(hosted=["image_generation"]))
    result = session.run("Draw.")
    assert result.media == (PNG,)
    assert result.cost is None
    assert len(sim.exchanges) == 1
    session.run("Again, in blue.")
    assert PNG.data in get_last_body_text(sim)


@pytest.mark.parametrize("model", [GPT, GEMINI])
def test_hosted_mcp_result_is_sent_in_the_next_turn(create_session, sim, model):
    session = create_session(model, tools=[create_tracker_server()])
    sim.script(Reply("I looked.", hosted=["tracker"]))
    session.run("One.")
    session.run("Two.")
    assert "Done." in (get_last_prompt(sim).text if model == GPT else get_last_body_text(sim))
    assert sim.exchanges[-1].dropped_reasoning == 0


def test_vertex_request_with_a_hosted_server_omits_tool_search(create_session, sim, stub_tools):
    session = create_session(GEMINI, tools=[stub_tools.a, create_tracker_server()], platform="vertex")
    session.run("One.")
    session.offer(stub_tools.b)
    session.run("Two.")
    assert [tool["type"] for tool in get_last_prompt(sim).body["tools"]] == ["function", "mcp_server", "function"]


def test_client_executed_openai_tool_is_excluded_with_a_warning(create_session, sim, stub_tools, caplog):
    session = create_session(GPT, tools=[stub_tools.a, HostedTool("patch", openai={"type": "apply_patch"})])
    session.run("Go.")
    assert get_last_prompt(sim).callable == {"a"}
    assert "'patch'" in caplog.text
