"""The built-in adapters pass the conformance check, and defective providers fail it."""

from dataclasses import replace

import pytest
from converse_stub import ConverseStub
from harness_converse import Converse
from support import FABLE, MODELS, OPUS

from harness.plugin import Usage, hookimpl
from harness.testing import assert_append_only, check_provider

NOVA_MODEL = "converse:amazon.nova-pro-v1:0"


@pytest.fixture
def stub():
    stub = ConverseStub()
    yield stub
    stub.close()


def create_plugin(**hooks):
    return type(
        "Mine", (), {f"harness_{name}": hookimpl(lambda self, items=items: items) for name, items in hooks.items()}
    )()


@pytest.mark.parametrize("model", [*MODELS, FABLE, "gpt-5.4", "gemini-3.5-flash", "openai-chat:gpt-5.2"])
def test_built_in_adapter_conforms(sim, model):
    check_provider(model, sim)


class DropsResults(Converse):
    def render_input(self, input):
        return super().render_input(replace(input, results=input.results[:1]))


class ReusesFirstToolList(Converse):
    def render_tools(self, tools):
        return vars(self).setdefault("first", super().render_tools(tools))


class DropsNotices(Converse):
    def render_input(self, input):
        return super().render_input(replace(input, content=() if input.results else input.content))


class ChangesSystemPrompt(Converse):
    def request(self, request):
        return {**super().request(request), "system": [{"text": f"system-prompt {len(request.items)}"}]}


class ReportsZeroUsage(Converse):
    def parse(self, response):
        reply, receipt = super().parse(response)
        return reply, replace(receipt, usage=Usage())


class IgnoresTruncation(Converse):
    def parse(self, response):
        reply, receipt = super().parse(response)
        return replace(reply, stop="end"), receipt


@pytest.mark.parametrize(
    ("provider", "guarantee"),
    [
        (IgnoresTruncation, "1. Not offered"),
        (ReusesFirstToolList, "2. Offered"),
        (DropsNotices, "not told"),
        (ChangesSystemPrompt, "4. Append-only.*system.0.text"),
        (DropsResults, "5. Always"),
        (ReportsZeroUsage, "6. Honest"),
    ],
)
def test_defective_provider_fails_conformance(stub, provider, guarantee):
    with pytest.raises(AssertionError, match=guarantee):
        check_provider(NOVA_MODEL, stub, plugins=[create_plugin(providers=[provider])])


def test_provider_that_exposes_deferred_tools_fails_conformance(stub):
    class ExposesDeferredTools(Converse):
        def render_tools(self, tools):
            return super().render_tools(replace(tools, loaded=tools.loaded + tools.deferred))

    rule = {"provider": "converse", "reveal": True, "deferral": True}
    with pytest.raises(AssertionError, match=r"3\. Withheld"):
        check_provider(NOVA_MODEL, stub, plugins=[create_plugin(providers=[ExposesDeferredTools], capabilities=[rule])])


def test_assert_append_only_reports_the_first_difference(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a, stub_tools.b], strategy="resend")
    session.run("One.")
    with pytest.raises(AssertionError, match="nothing to compare"):
        assert_append_only(sim)
    session.retract("b")
    session.run("Two.")
    with pytest.raises(AssertionError, match=r"Request 2 does not extend request 1: tools\.1: tool 'b' removed"):
        assert_append_only(sim)
    with pytest.raises(AssertionError, match="tools"):
        assert_append_only(exchange.prompt.body for exchange in sim.exchanges)
