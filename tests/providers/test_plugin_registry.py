"""The discovery and validation of plugins, and their strategy and event hooks."""

import json
import os
import subprocess
import sys

import pytest
from converse_stub import ConverseStub
from harness_converse import Converse
from support import CHAT, OPUS, ROOT, get_last_prompt

from harness import PluginError
from harness.engine.events import ReplyReceived, RequestPlanned, UserMessageAdded
from harness.plugin import Move, Provider, Strategy, hookimpl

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


class IncompleteProvider(Provider):
    name = "incomplete"


@pytest.mark.parametrize(
    ("hooks", "expected_message"),
    [
        ({"providers": [IncompleteProvider]}, "in harness_providers.*does not implement parse, render_input"),
        ({"providers": [object]}, "subclasses of"),
        ({"providers": [type("Twin", (Converse,), {"name": "openai"})]}, "other than"),
        ({"capabilities": [{"nativ": True}]}, "in harness_capabilities.*Did you mean 'native'"),
        ({"strategies": None}, "in harness_strategies"),
        ({"provider": []}, "unknown hook"),
    ],
)
def test_plugin_error_names_the_plugin_and_the_hook(create_session, hooks, expected_message):
    with pytest.raises(PluginError, match=f"'Mine' failed.*{expected_message}"):
        create_session(OPUS, plugins=[create_plugin(**hooks)])


def test_plugin_strategy_cannot_expose_a_withheld_tool(create_session, sim, stub_tools):
    class SortedStrategy(Strategy):
        name = "sorted"

        def start(self, context, reason):
            return Move(self.name, reason, declare=tuple(sorted(context.offered)))

    class DeclareAllStrategy(Strategy):
        name = "everything"

        def start(self, context, reason):
            return Move(self.name, reason, declare=tuple(context.known))

    options = {
        "tools": [stub_tools.z, stub_tools.a, stub_tools.secret],
        "offered": ["z", "a"],
        "plugins": [create_plugin(strategies=[SortedStrategy(), DeclareAllStrategy()])],
    }
    create_session(CHAT, strategy="sorted", **options).run("Go.")
    assert list(get_last_prompt(sim).definitions) == ["a", "z"]
    with pytest.raises(PluginError, match="withheld tool 'secret'"):
        create_session(CHAT, strategy="everything", **options).run("Go.")


def test_event_hook_receives_events_and_its_exceptions_do_not_stop_the_run(create_session, caplog):
    event_types = []

    class EventObserver:
        @hookimpl
        def harness_event(self, event):
            event_types.append(type(event))
            raise RuntimeError

    assert create_session(OPUS, plugins=[EventObserver()]).run("Go.").stop == "end"
    assert event_types[-3:] == [UserMessageAdded, RequestPlanned, ReplyReceived]
    assert "A plugin failed in harness_event" in caplog.text


def test_installed_plugins_are_discovered_and_a_failing_one_is_skipped(tmp_path, stub):
    (tmp_path / "broken.py").write_text("import missing_sdk")
    info = tmp_path / "mine-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[harness]\nconverse = harness_converse\nbroken = broken\n")
    (tmp_path / "tiny.yaml").write_text("system: 10\nstretches: [{steps: 1}]")
    keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_DEFAULT_REGION": "us-east-1"}
    environment = {**keys, "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT / "examples/plugin")])}

    def run_cli(*arguments):
        command = [sys.executable, "-m", "harness.cli", *arguments]
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    models_result = run_cli("models")
    assert "amazon.nova-pro-v1:0" in models_result.stdout
    assert OPUS in models_result.stdout
    assert "'broken' failed on loading: ModuleNotFoundError" in models_result.stderr
    assert "error: The plugin 'broken' failed" in run_cli("models", "broken:x").stderr
    bench = run_cli(
        "bench", "tiny.yaml", "--model", NOVA_MODEL, "--live", "--max-dollars", "1", "--base-url", stub.url, "--json"
    )
    assert [cell["input_dollars"] > 0 for cell in json.loads(bench.stdout)["cells"]] == [True] * 4
