"""Instructions, reminders and effort changes in mid-conversation."""

from support import (
    CHAT,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    SONNET,
    every_model,
    get_last_body_text,
    get_last_prompt,
    get_rewrite_reasons,
)

from harness.testing import Call, assert_append_only


@every_model
def test_instructions_use_a_system_message_where_supported(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.create_tool("a", lambda: session.instruct("Use metric units."))])
    session.run("One.")
    session.instruct("Answer in French.")
    session.remind("Be quick.")
    sim.script(Call("a"))
    session.run("Two.")
    session.run("Three.")
    assert_append_only(sim)
    (kind,) = {block.kind for block in get_last_prompt(sim).blocks if "Answer in French." in block.text}
    assert kind == ("user" if model in (SONNET, CHAT) else "system")
    assert "Use metric units." in get_last_prompt(sim).text
    assert "Be quick." in sim.exchanges[1].prompt.text
    assert ("For this turn only: Be quick." in get_last_prompt(sim).text) == (model != OPUS)
    assert ("Be quick." in get_last_prompt(sim).text) == (model != OPUS)


@every_model
def test_effort_change_is_appended_where_supported(create_session, sim, model):
    session = create_session(model, effort="high", system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    session.effort = "low"
    session.run("Two.")
    assert '"low"' in get_last_body_text(sim)
    assert bool(get_rewrite_reasons(session)) == (model not in (OPUS, GPT))
    assert get_rewrite_reasons(session) or sim.exchanges[-1].usage.cache_read
