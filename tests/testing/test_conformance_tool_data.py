"""`check_provider` on providers that lose a tool's schema or a call's arguments."""

from contextlib import closing
from dataclasses import replace

import pytest
from converse_stub import ConverseStub
from harness_converse import Converse

from harness.plugin import hookimpl
from harness.testing import check_provider


class EmptyParameters(Converse):
    def render_tools(self, tools):
        return super().render_tools(replace(tools, loaded=[replace(tool, parameters={}) for tool in tools.loaded]))


class ErasedArguments(Converse):
    def render_reply(self, reply):
        return super().render_reply(replace(reply, calls=[replace(call, arguments={}) for call in reply.calls]))


@pytest.mark.parametrize(
    ("provider", "message"), [(EmptyParameters, "parameters were not sent"), (ErasedArguments, "without its arguments")]
)
def test_a_provider_that_loses_tool_data_fails(provider, message):
    class Plugin:
        @hookimpl
        def harness_providers(self):
            return [provider]

    with closing(ConverseStub()) as stub, pytest.raises(AssertionError, match=message):
        check_provider("converse:amazon.nova-pro-v1:0", stub, plugins=[Plugin()])
