"""Adding tools on GPT through tool search and `additional_tools`."""

from support import GPT, LONG_SYSTEM_PROMPT, get_last_prompt, get_strategies_used

from harness.testing import Call


def get_input_types(sim):
    return [item.get("type") or item["role"] for item in get_last_prompt(sim).body["input"]]


def offer_large_tools_during_loop(create_session, sim, stub_tools, **options):
    pending_tools = [
        stub_tools.create_tool(f"large{index}", description=f"Tool {index}. {LONG_SYSTEM_PROMPT[:20_000]}")
        for index in range(4)
    ]
    unlock = stub_tools.create_tool("unlock", action=lambda: session.offer(pending_tools.pop(0)))
    session = create_session(GPT, tools=[unlock], system=LONG_SYSTEM_PROMPT[:6000], **options)
    sim.script(*[Call("unlock")] * 4, Call("large3"))
    session.run("Go.")
    assert stub_tools.executed[-1] == "large3"
    return session


def test_gpt_reads_added_tools_from_the_cache_at_the_next_request(create_session, sim, stub_tools):
    session = offer_large_tools_during_loop(create_session, sim, stub_tools)
    for earlier, later in zip(sim.exchanges, sim.exchanges[1:], strict=False):
        assert later.usage.cache_read == earlier.prompt.tokens - earlier.prompt.overhead_tokens
    assert get_input_types(sim).count("tool_search_output") == 4
    assert get_strategies_used(session)[1:5] == ["native"] * 4
    assert "cache miss" not in session.explain()


def test_additional_tools_is_not_reported_as_a_cache_miss(create_session, sim, stub_tools):
    session = offer_large_tools_during_loop(
        create_session, sim, stub_tools, capabilities={"quirks": {"tool_search": False}}
    )
    assert get_input_types(sim).count("additional_tools") == 4
    assert get_strategies_used(session)[1:5] == ["native"] * 4
    assert "cache miss" not in session.explain()


def test_rejected_tool_search_falls_back_to_additional_tools(create_session, sim, stub_tools):
    create_session.refusals_expected = True
    sim.off = ["tool_search"]
    session = create_session(GPT, tools=[stub_tools.a])
    session.run("One.")
    for tool in (stub_tools.b, stub_tools.c):
        session.offer(tool)
        session.run("More.")
    session.retract("b")
    session.run("Less.")
    assert [exchange.refused for exchange in sim.exchanges] == [False, True, False, False, False]
    assert "additional_tools" in get_input_types(sim)
    assert get_last_prompt(sim).callable == {"a", "c"}


def test_allow_list_is_omitted_after_a_tool_is_loaded_by_search(create_session, sim, stub_tools):
    session = create_session(GPT, tools=[stub_tools.a, stub_tools.b], system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    session.retract("a")
    session.run("Two.")
    assert get_last_prompt(sim).callable == {"b"}
    session.offer(stub_tools.c)
    sim.script(Call("c"), Call("a"))
    session.run("Three.")
    assert "tool_choice" not in sim.exchanges[2].prompt.body
    assert stub_tools.executed == ["c"]
    assert get_last_prompt(sim).callable == {"b", "c"}
