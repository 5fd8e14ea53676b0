"""The real Python clients. Each has one worker process, which runs its module of `applications/` for every cell."""

import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from client_runs import ClientError, ClientRun, RealClient
from conversation import Conversation, ScriptedCall, Turn, build_conversation
from environments import PEERS_DIRECTORY, Worker, build_client_environment, start_worker
from techniques import GPT

from harness.simulator import Call, Prompt


class PythonClient(RealClient):
    """`package` names the requirements file and the application. `options` are the settings of a `variant`."""

    def __init__(self, package: str, title: str, variant: str | None = None, **options: object) -> None:
        self.name = f"{package}-{variant}" if variant else package
        self.title = title
        self.source_paths = (
            Path(__file__),
            PEERS_DIRECTORY / "requirements" / f"{package}.txt",
            PEERS_DIRECTORY / "applications" / "__init__.py",
            PEERS_DIRECTORY / "applications" / "__main__.py",
            PEERS_DIRECTORY / "applications" / f"{package.replace('-', '_')}.py",
        )
        self._package = package
        self._options = options
        self._resources = ExitStack()
        self._worker: Worker | None = None

    def play_conversation(self, run: ClientRun) -> None:
        if not self._worker:
            home_directory = Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
            environment = build_client_environment(home_directory)
            self._worker = self._resources.enter_context(start_worker(self._package, "applications", environment))
        job = {"documented_line": run.read_documented_line(self.title), "options": self._options}
        if error := self._worker.run_job(job | asdict(run.conversation)).get("error"):
            raise ClientError(error)

    def close(self) -> None:
        self._resources.close()
        self._worker = None


class ShortTurnClient(PythonClient):
    """Makes one call in each turn, so that whatever varies by turn varies at every second request."""

    def build_conversation(self) -> Conversation:
        return build_conversation(calls_per_turn=1)


def restrict_to_gpt(client: PythonClient) -> PythonClient:
    client.models = (GPT,)
    return client


class SmolagentsClient(PythonClient):
    """smolagents ends a turn only at a call to its `final_answer` tool."""

    def build_reply(self, turn: Turn, call: ScriptedCall | None, prompt: Prompt) -> Call | str:
        return super().build_reply(turn, call, prompt) if call else Call("final_answer", {"answer": turn.answer})


CLIENTS = [
    PythonClient("strands", "Strands"),
    PythonClient("adk", "ADK"),
    PythonClient("adk", "ADK", "state", state=True),
    PythonClient("agno", "Agno"),
    PythonClient("agno", "Agno", "datetime", add_datetime_to_context=True),
    ShortTurnClient("agno", "Agno", "datetime-short", add_datetime_to_context=True),
    PythonClient("agent-framework", "agent-framework"),
    PythonClient("deepagents", "deepagents"),
    SmolagentsClient("smolagents", "smolagents"),
    restrict_to_gpt(PythonClient("agno", "Agno, unstored", "datetime-unstored", add_datetime_to_context=True)),
    restrict_to_gpt(PythonClient("agent-framework", "agent-framework", "unstored", store=False)),
]
