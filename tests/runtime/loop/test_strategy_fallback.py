"""A session falls back to another strategy when the endpoint rejects a feature."""

import pytest
from support import GEMINI, GPT, OPUS

from harness import EndpointMemory, RequestError
from harness.testing import Fault


def test_a_stripped_beta_header_fails_pinned_native_but_not_resend(create_session, sim, stub_tools):
    create_session.refusals_expected, sim.off = True, ["betas"]
    pinned, resending = (
        create_session(OPUS, tools=[stub_tools.a, stub_tools.b], strategy=strategy) for strategy in ("native", "resend")
    )
    for session in (pinned, resending):
        session.run("One.")
        session.retract("b")
    for _ in range(2):
        with pytest.raises(RequestError, match=r"gateway strips its beta header.*has no fallback"):
            pinned.run("Two.")
    assert resending.run("Two.").stop == "end"


@pytest.mark.parametrize(
    ("model", "feature"), [(OPUS, "tool_changes"), ("gpt-5.4", "additional_tools"), (GEMINI, "system_input")]
)
def test_a_strategy_fallback_is_logged_and_cached(create_session, sim, stub_tools, caplog, model, feature):
    create_session.refusals_expected, sim.off = True, [feature]
    memory = EndpointMemory()
    for _ in range(3):
        session = create_session(model, tools=[stub_tools.a], memory=memory)
        session.run("One.")
        session.offer(stub_tools.b)
        session.run("Two.")
    assert sum(exchange.refused for exchange in sim.exchanges) == 1
    assert caplog.text.count("no longer using 'native'") == 1


def test_an_unsuccessful_strategy_fallback_is_not_cached(create_session, sim, stub_tools):
    sim.script(*[Fault(400, "Invalid schema in additional_tools.")] * 2)
    with pytest.raises(RequestError):
        create_session(GPT, tools=[stub_tools.a], memory=(memory := EndpointMemory())).run("Go.")
    assert "Not using" not in create_session(GPT, memory=memory).explain()
