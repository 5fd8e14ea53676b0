"""The example provider in examples/plugin."""

import re

import harness_converse
import pytest
from converse_stub import ConverseStub
from harness_converse import Converse
from support import PNG, ROOT, collect_events, resolve_result

from harness import AsyncSession, Session, TextDelta
from harness.plugin import Provider
from harness.testing import Call, Reply, assert_append_only, check_provider

NOVA_MODEL = "converse:amazon.nova-pro-v1:0"


@pytest.fixture
def stub():
    stub = ConverseStub()
    yield stub
    stub.close()


def test_example_conforms(stub):
    check_provider(NOVA_MODEL, stub, plugins=[harness_converse])


def test_example_imports_only_the_plugin_api():
    source = (ROOT / "examples/plugin/harness_converse.py").read_text()
    assert re.findall(r"^ *(?:from|import) (harness\S*)", source, re.MULTILINE) == ["harness.plugin"]


def test_example_implements_only_the_abstract_methods():
    methods = {name for name, value in vars(Converse).items() if callable(value)}
    assert methods == {"__init__", *Provider.__abstractmethods__}


def test_minimal_provider_supports_journals_streams_async_and_prices(stub, stub_tools, tmp_path):
    options = {"tools": [stub_tools.create_tool("shot", lambda: PNG)], "plugins": [harness_converse], **stub.connection}
    stub.script(Reply(calls=[Call("shot", id="c1")]), Reply("Seen."))
    with Session(NOVA_MODEL, journal=tmp_path / "j", **options) as session:
        assert TextDelta("Seen.") in collect_events(session, "Go.")
    resumed = AsyncSession.resume(tmp_path / "j", **options)
    assert resolve_result(resumed.run("More.")).cost > 0
    assert_append_only(seen.body for seen in stub.seen)
