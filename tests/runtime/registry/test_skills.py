"""A skill's instructions and tools are offered and retracted together."""

import pytest
from support import LONG_SYSTEM_PROMPT, OPUS, every_model, get_last_prompt, get_result_texts, get_rewrite_reasons

from harness import Session, Skill
from harness.testing import Call, assert_append_only

INSTRUCTIONS = "Check the order first."


@pytest.fixture
def refund_skill(stub_tools):
    return Skill("refunds", [stub_tools.refund], description="For giving money back.", instructions=INSTRUCTIONS)


def is_skill_active(sim):
    """Return whether the last prompt has the skill's instructions with no later withdrawal notice."""
    text = get_last_prompt(sim).text
    return text.rfind(INSTRUCTIONS) > text.rfind("'refunds' is withdrawn")


@every_model
def test_instructions_and_tools_are_offered_and_retracted_together(
    create_session, sim, stub_tools, refund_skill, model
):
    session = create_session(model, tools=[stub_tools.a, refund_skill], offered=["a"], system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    assert INSTRUCTIONS not in str(get_last_prompt(sim).body)
    session.offer(refund_skill)
    session.run("Two.")
    session.run("Three.")
    assert get_last_prompt(sim).text.count(INSTRUCTIONS) == 1
    assert "refund" in get_last_prompt(sim).callable
    session.retract("refunds")
    session.run("Four.")
    assert not is_skill_active(sim)
    assert session.offered == {"a"}
    if not get_rewrite_reasons(session):
        assert_append_only(sim)


@pytest.mark.parametrize("keep", [0, 1, 2])
@pytest.mark.parametrize("retracted", [False, True])
def test_compaction_keeps_only_active_skills(create_session, sim, refund_skill, retracted, keep):
    session = create_session(OPUS)
    session.run("One.")
    session.offer(refund_skill)
    session.run("Two.")
    if retracted:
        session.retract(refund_skill)
    session.run("Three.")
    session.compact(keep=keep)
    session.run("Four.")
    assert get_last_prompt(sim).text.count(INSTRUCTIONS) == (0 if retracted else 1)


def test_a_skill_with_no_tools_follows_phases_sub_agents_and_restarts(create_session, sim):
    skill = Skill("refunds", description="How to refund.", instructions=INSTRUCTIONS)
    session = create_session(OPUS)
    with session.phase(skill):
        session.run("One.")
        child = session.child()
    text = child.dumps()
    session.run("Two.")
    assert not is_skill_active(sim)

    child.run("One.")
    assert is_skill_active(sim)
    session.retract(skill)
    child.run("Two.")
    assert not is_skill_active(sim)

    for tools in ([skill], []):
        with Session.loads(text, tools=tools, **sim.connection) as loaded:
            loaded.run("Two.")
        assert is_skill_active(sim) == bool(tools)


@every_model
def test_a_findable_skill_shows_only_its_name_and_description_until_it_is_loaded(
    create_session, sim, stub_tools, refund_skill, model
):
    session = create_session(model, findable=[refund_skill])
    sim.script(Call("load_skill", {"name": "refunds"}), Call("refund"))
    session.run("Give it back.")
    first_prompt = sim.exchanges[0].prompt
    assert "For giving money back." in first_prompt.definitions["load_skill"]["description"]
    assert "refund" not in first_prompt.visible
    assert INSTRUCTIONS not in str(first_prompt.body)
    assert "search_tools" not in first_prompt.visible
    assert stub_tools.executed == ["refund"]
    assert is_skill_active(sim)


def test_a_retracted_skill_cannot_be_loaded(create_session, sim, refund_skill):
    session = create_session(OPUS, findable=[refund_skill])
    session.retract(refund_skill)
    sim.script(Call("load_skill", {"name": "refunds"}))
    session.run("Go.")
    assert "not available" in get_result_texts(sim)[0]
    assert session.offered == {"load_skill"}
    assert INSTRUCTIONS not in get_last_prompt(sim).text


def test_a_sub_agent_cannot_load_a_skill_that_it_was_not_granted(create_session, sim, refund_skill):
    sim.script(Call("load_skill", {"name": "refunds"}))
    create_session(OPUS, findable=[refund_skill]).child().run("Go.")
    assert "not available" in get_result_texts(sim)[0]
    assert INSTRUCTIONS not in get_last_prompt(sim).text


def test_a_timed_retraction_also_deactivates_the_instructions(create_session, sim, refund_skill):
    session = create_session(OPUS, tools=[refund_skill])
    child = session.child()
    session.retract(refund_skill, seconds=60)
    for expected in (False, True):
        for agent in (session, child):
            agent.run("Go.")
            assert is_skill_active(sim) == expected
        sim.clock.advance(60)


@pytest.mark.parametrize("seconds", [None, 60])
def test_a_sub_agent_cannot_offer_itself_the_instructions_that_an_ancestor_retracted(
    create_session, sim, refund_skill, seconds
):
    session = create_session(OPUS, tools=[refund_skill])
    grandchild = session.child().child()
    session.retract(refund_skill, seconds=seconds)
    grandchild.offer(refund_skill)
    grandchild.run("One.")
    assert not is_skill_active(sim)
    assert grandchild.offered == set()

    session.offer(refund_skill)
    grandchild.offer(refund_skill)
    grandchild.run("Two.")
    assert is_skill_active(sim)
    assert grandchild.offered == {"refund"}


def test_a_sub_agent_keeps_a_skill_that_was_granted_explicitly(create_session, sim, refund_skill):
    session = create_session(OPUS, tools=[refund_skill])
    session.retract(refund_skill)
    child = session.child(offered=[refund_skill])
    child.retract(refund_skill)
    child.offer(refund_skill)
    child.run("Go.")
    assert is_skill_active(sim)
    assert child.offered == {"refund"}


@pytest.mark.parametrize("child_cooldown_seconds", [None, 600])
def test_ending_a_timed_retraction_early_restores_instructions_and_tools(
    create_session, sim, refund_skill, child_cooldown_seconds
):
    session = create_session(OPUS, tools=[refund_skill])
    child = session.child()
    grandchild = child.child()
    session.retract(refund_skill, seconds=60)
    if child_cooldown_seconds:
        child.retract(refund_skill, seconds=child_cooldown_seconds)
    session.offer(refund_skill)
    for agent in (child, grandchild):
        agent.run("Go.")
        assert is_skill_active(sim) == (child_cooldown_seconds is None)
        assert ("refund" in agent.offered) == (child_cooldown_seconds is None)
