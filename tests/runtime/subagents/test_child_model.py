"""`child(model=...)` runs a sub-agent on another model."""

import pytest
from raw_server import RawServer
from support import GEMINI, GPT, OPUS, SONNET, every_session_class, get_result_texts, resolve_result

from harness import ConfigError, RequestError, Session, UnavailableError
from harness.testing import Call, Fault


def list_requested_models(sim):
    return [exchange.prompt.model for exchange in sim.exchanges]


@every_session_class
@pytest.mark.parametrize("model", [SONNET, GPT, GEMINI])
def test_a_child_on_another_model_works_as_a_tool(create_session, sim, stub_tools, kind, model):
    parent = create_session(OPUS, kind, tools=[stub_tools.read], cache_ttl="1h")
    parent.offer(parent.child(model=model, **sim.connection).as_tool("clerk", "Ask the clerk."))
    sim.script(Call("clerk", {"task": "Read it."}), Call("read"), "Read.", "Done.")
    resolve_result(parent.run("Go."))
    assert list_requested_models(sim) == [OPUS, model, model, OPUS]
    assert get_result_texts(sim) == ["Read."]
    assert parent.usage.prompt == sum(exchange.prompt.tokens for exchange in sim.exchanges)


def test_the_parents_request_record_has_the_childs_model(create_session):
    parent = create_session(OPUS)
    parent.child(model=SONNET).run("Go.")
    assert [request.model for request in parent.requests] == [SONNET]


def test_the_same_provider_inherits_the_connection(create_session, sim):
    create_session(OPUS).child(model=SONNET).run("Go.")
    assert list_requested_models(sim) == [SONNET]


def test_another_provider_receives_no_key_header_or_option_of_the_parent(create_session, monkeypatch):
    parent = create_session(
        OPUS, api_key="parent-key", headers={"x-team": "parent-header"}, options={"metadata": {"user_id": "parent-id"}}
    )
    with RawServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "child-key")
        with pytest.raises(RequestError):
            parent.child(model=GPT).run("Go.")
    assert server.requests[0].headers["authorization"] == "Bearer child-key"
    assert "parent-" not in repr(server.requests)


def test_the_child_does_not_use_the_parents_fallbacks(create_session, sim):
    child = create_session(OPUS, fallback=[SONNET]).child(model=GPT, **{**sim.connection, "max_retries": 0})
    sim.script(Fault(503))
    with pytest.raises(UnavailableError):
        child.run("Go.")


def test_the_child_keeps_its_model_across_a_restart(create_session, sim, pay, paid_amounts):
    def offer_sub_agent(session):
        session.offer(session.child(["pay"], model=GPT, **sim.connection).as_tool("clerk", "Ask the clerk."))
        return session

    parent = offer_sub_agent(create_session(OPUS, tools=[pay], offered=[]))
    sim.script(Call("clerk", {"task": "Pay."}), Call("pay", {"amount": 500}), "Paid.", "Done.")
    parent.run("Go.")
    with offer_sub_agent(Session.loads(parent.dumps(), tools=[pay], **sim.connection)) as resumed:
        resumed.approve(resumed.pending[0])
        resumed.run()
    assert list_requested_models(sim) == [OPUS, GPT, GPT, OPUS]
    assert paid_amounts == [500]


def test_model_arguments_require_a_model(create_session):
    with pytest.raises(ConfigError, match="only together with model="):
        create_session(OPUS).child(effort="low")
