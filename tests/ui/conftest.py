import contextlib
import json
import os
import runpy
import subprocess
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from servers import find_executable, report_missing_dependency, run_asgi_app
from support import ROOT

JAVASCRIPT_DIRECTORY = Path(__file__).parent / "javascript"


class NodeDriver:
    """Calls the methods of an object in a Node.js process. `create(module, options)` replaces that object."""

    def __init__(self, process):
        self.process = process

    def call_method(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        outcome = json.loads(self.process.stdout.readline())
        assert "error" not in outcome, outcome["error"]
        return outcome.get("value")

    def __getattr__(self, method):
        return partial(self.call_method, method)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    command = [find_executable("node", "Node.js"), JAVASCRIPT_DIRECTORY / "driver.js"]
    if not (JAVASCRIPT_DIRECTORY / "node_modules").is_dir():
        report_missing_dependency("The npm packages are not installed. Run: npm install --prefix tests/ui/javascript")
    environment = {"HOME": str(tmp_path_factory.mktemp("home")), "PATH": os.environ["PATH"]}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        yield NodeDriver(process)


@pytest.fixture
def start_worker(sim, tmp_path, monkeypatch):
    """Return a function that starts a worker of the example service on the shared store, and returns its URL."""
    pytest.importorskip("fastapi")
    monkeypatch.setenv("STORE_URL", f"sqlite:///{tmp_path}/chats.db")
    monkeypatch.setenv("SERVICE_TOKENS", '{"a": "ada", "b": "bob"}')
    with contextlib.ExitStack() as stack:

        def start_server(**arguments):
            service = runpy.run_path(str(ROOT / "examples/service/app.py"))
            service["agent"].update(sim.connection, **arguments)
            stack.enter_context(service["store"])
            return stack.enter_context(run_asgi_app(service["app"]))

        yield start_server


@pytest.fixture
def slow_tool(stub_tools, monkeypatch):
    """A tool named "track_parcel" whose calls block until `may_finish` is set. Keep-alives are sent meanwhile."""
    monkeypatch.setattr("harness.ui.run.KEEP_ALIVE_SECONDS", 0.02)
    may_finish = threading.Event()
    tool = stub_tools.create_tool("track_parcel", lambda **_: may_finish.wait(60) and "It arrives tomorrow.")
    yield SimpleNamespace(tool=tool, may_finish=may_finish)
    may_finish.set()
