"""`assert_never_shown`, `assert_never_run` and `assert_no_cache_miss`, each passing and failing."""

import pytest
from support import GPT, LONG_SYSTEM_PROMPT, OPUS, every_appending_model, every_model

from harness import Session, Tool
from harness.testing import Call, assert_never_run, assert_never_shown, assert_no_cache_miss


def delete_account() -> str:
    """Delete the account."""
    return "Deleted."


@pytest.fixture
def create_agent(create_session, stub_tools):
    def create_agent(model, **options):
        tools = [stub_tools.read, delete_account]
        return create_session(model, tools=tools, offered=["read"], system=LONG_SYSTEM_PROMPT, **options)

    return create_agent


@every_model
def test_a_withheld_tool_is_neither_shown_nor_run_when_the_model_calls_it(sim, create_agent, model):
    session = create_agent(model)
    sim.script(Call("delete_account"), "I cannot.")
    session.run("Delete it.")
    assert_never_shown(sim, delete_account)
    assert_never_run(session, delete_account)


@every_model
@pytest.mark.parametrize("strategy", ["auto", "resend", "dispatch"])
def test_a_tool_that_was_offered_late_was_shown(sim, create_agent, model, strategy):
    session = create_agent(model, strategy=strategy)
    session.run("Hello.")
    session.offer(delete_account)
    session.run("Again.")
    with pytest.raises(AssertionError, match="Request 2 showed the model the tool 'delete_account'"):
        assert_never_shown(sim, "delete_account")


def test_a_tool_is_found_under_its_alias(sim, create_session):
    tool = Tool("accounts.delete", handler=delete_account)
    create_session(GPT, tools=[tool]).run("Hello.")
    with pytest.raises(AssertionError, match="Request 1 showed"):
        assert_never_shown(sim, tool)


def test_a_run_is_found_after_a_rewind(sim, create_session):
    session = create_session(OPUS, tools=[delete_account])
    sim.script(Call("delete_account"), "Done.")
    session.run("Delete it.")
    session.rewind(0)
    with pytest.raises(AssertionError, match="'delete_account' was run"):
        assert_never_run(session, delete_account)


def test_a_run_in_a_sub_agent_is_found(sim, create_session):
    session = create_session(OPUS, tools=[delete_account])
    sim.script(Call("delete_account"), "Done.")
    session.child().run("Delete it.")
    with pytest.raises(AssertionError, match="was run"):
        assert_never_run(session, delete_account)


def test_a_run_before_a_resume_is_found(sim, create_session):
    session = create_session(OPUS, tools=[delete_account])
    sim.script(Call("delete_account"), "Done.")
    session.run("Delete it.")
    with pytest.raises(AssertionError, match="was run"):
        assert_never_run(Session.loads(session.dumps(), tools=[delete_account], **sim.connection), delete_account)


def test_an_external_call_that_was_handed_out_counts_as_run(sim, create_session):
    session = create_session(OPUS, tools=[Tool("navigate", external=True)])
    sim.script(Call("navigate"))
    session.run("Go.")
    with pytest.raises(AssertionError, match="was run"):
        assert_never_run(session, "navigate")


def test_a_denied_call_did_not_run(sim, create_session):
    session = create_session(OPUS, tools=[Tool("pay", handler=delete_account, approval=True)])
    sim.script(Call("pay"), "I cannot.")
    session.deny(session.run("Pay.").pending[0])
    session.run()
    assert_never_run(session, "pay")


@every_appending_model
def test_an_appended_tool_change_is_no_cache_miss(create_agent, model):
    session = create_agent(model)
    session.run("Hello.")
    session.offer(delete_account)
    session.run("Again.")
    assert_no_cache_miss(session)


@every_model
def test_a_rewrite_is_a_cache_miss_even_in_a_short_prompt(create_session, stub_tools, model):
    session = create_session(model, tools=[stub_tools.read], strategy="resend")
    session.run("Hello.")
    session.offer(delete_account)
    session.run("Again.")
    with pytest.raises(AssertionError, match="Request 2 rewrote the prompt prefix"):
        assert_no_cache_miss(session)


def test_an_expired_cache_is_a_miss(sim, create_agent):
    session = create_agent(OPUS)
    session.run("Hello.")
    sim.clock.advance(7200)
    session.run("Again.")
    with pytest.raises(AssertionError, match=r"Request 2 missed [\d,]+ cached tokens"):
        assert_no_cache_miss(session)


def test_an_assertion_with_nothing_to_check_fails(sim, create_agent):
    session = create_agent(OPUS)
    with pytest.raises(AssertionError, match="received no request"):
        assert_never_shown(sim, delete_account)
    with pytest.raises(AssertionError, match="no tool named 'delete_acount'"):
        assert_never_run(session, "delete_acount")
    with pytest.raises(AssertionError, match="no two requests"):
        assert_no_cache_miss(session)
