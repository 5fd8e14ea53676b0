"""The real clients from npm: the Vercel AI SDK, and the coding agents opencode, pi and Codex."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import httpx2
from client_runs import COMMAND_TIMEOUT_SECONDS, ClientError, ClientRun, RealClient
from conversation import Conversation, ScriptedCall, Turn
from environments import DUMMY_KEY, PEERS_DIRECTORY, build_client_environment
from many_streams import find_free_port
from servers import run_server
from techniques import APIS

from harness.simulator import Call, Prompt

SCRIPTS_DIRECTORY = PEERS_DIRECTORY / "javascript"
PROVIDER_IDS = {"anthropic": "anthropic", "openai": "openai", "gemini": "google"}
GPT_MODELS = tuple(model for model, api in APIS.items() if api == "openai")
MIN_NODE_VERSION = (22, 19)


def find_node() -> Path:
    """Return the path of the `node` on PATH. Raise `ClientError` if it is absent or older than `MIN_NODE_VERSION`."""
    path = shutil.which("node")
    version = subprocess.check_output([path, "--version"], text=True).strip() if path else "none"
    if not path or tuple(map(int, version.removeprefix("v").split("."))) < MIN_NODE_VERSION:
        raise ClientError(f"PATH needs Node.js {'.'.join(map(str, MIN_NODE_VERSION))} or later, found {version}")
    return Path(path)


class NpmClient(RealClient):
    """`package` names the requirements file, and `script_name` the file of `javascript/` that provides the tools."""

    package: str
    script_name: str

    def __init__(self, variant: str = "") -> None:
        self.name = f"{self.package}-{variant}" if variant else self.package
        self.variant = variant
        self.script_path = SCRIPTS_DIRECTORY / self.script_name
        self.pins_path = PEERS_DIRECTORY / "requirements" / "npm" / f"{self.package}.txt"
        self.modules_directory = PEERS_DIRECTORY / f".venv-{self.package}" / "node_modules"
        self.source_paths = (Path(__file__), self.script_path, self.pins_path)

    def prepare_run(self, run: ClientRun) -> dict[str, str]:
        """Install the client if needed, write conversation.json, and return the client's environment variables."""
        variables = {
            "PATH": os.pathsep.join([str(self.modules_directory / ".bin"), str(find_node().parent), os.defpath]),
            **dict.fromkeys(["CODEX_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"], DUMMY_KEY),
            "npm_config_offline": "true",  # opencode otherwise downloads its plugin package at start-up.
        }
        stamp_path, pins = self.modules_directory.with_name(self.pins_path.name), self.pins_path.read_text()
        if not stamp_path.exists() or stamp_path.read_text() != pins:
            print(f"Installing {self.package} in {stamp_path.parent.name}", file=sys.stderr)
            options = ["--prefix", stamp_path.parent, "--ignore-scripts", "--no-audit", "--no-fund", "--save-exact"]
            subprocess.run(["npm", "install", *options, *pins.split()], stdout=sys.stderr, check=True)
            self.complete_installation(variables)
            stamp_path.write_text(pins)
        results = {call.arguments["query"]: call.result for turn in run.conversation.turns for call in turn.calls}
        write_json(run.home_directory / "conversation.json", asdict(run.conversation) | {"results": results})
        return variables

    def complete_installation(self, variables: dict[str, str]) -> None:
        """Run any install script that the client needs. npm runs none, as it has the user's environment."""


def write_json(path: Path, value: dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


class VercelClient(NpmClient):
    """The variant `clock` puts the time in each system prompt, and `reminder` appends a transient user message."""

    package, title, script_name = "vercel", "Vercel AI SDK", "vercel.mjs"

    def play_conversation(self, run: ClientRun) -> None:
        variables = self.prepare_run(run)
        shutil.copy(self.script_path, run.home_directory)
        (run.home_directory / "node_modules").symlink_to(self.modules_directory)
        arguments = [run.read_documented_line(self.title), *self.variant.split("-")]
        run.run_command(["node", self.script_name, *arguments], variables)


class StatelessVercelClient(VercelClient):
    """Sets `store: false`, so that OpenAI does not store the requests."""

    models = GPT_MODELS


class CodingAgent(NpmClient):
    """A command-line agent, which has its own system prompt and built-in tools. The script calls none of those."""

    def build_conversation(self) -> Conversation:
        return replace(super().build_conversation(), system="")


class PiClient(CodingAgent):
    package, title, script_name = "pi", "pi", "pi_extension.mjs"

    def play_conversation(self, run: ClientRun) -> None:
        variables = self.prepare_run(run) | {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1"}
        write_json(run.home_directory / ".pi/agent/models.json", json.loads(run.read_documented_line(self.title)))
        options = ["--extension", str(self.script_path), "--model", f"{PROVIDER_IDS[APIS[run.model]]}/{run.model}"]
        run.run_command(["pi", "--print", *options, *(turn.prompt for turn in run.conversation.turns)], variables)


class OpencodeClient(CodingAgent):
    """Drives `opencode serve`, as its terminal interface does. The variant `plan` alternates its two agents."""

    package, title, script_name = "opencode", "opencode", "mcp_server.mjs"

    def complete_installation(self, variables: dict[str, str]) -> None:
        with tempfile.TemporaryDirectory() as home_directory:
            command = ["node", self.modules_directory / "opencode-ai" / "postinstall.mjs"]
            environment = build_client_environment(Path(home_directory)) | variables
            subprocess.run(command, cwd=home_directory, env=environment, check=True)

    def play_conversation(self, run: ClientRun) -> None:
        variables = self.prepare_run(run)
        variables |= {f"OPENCODE_DISABLE_{name}": "true" for name in ("AUTOUPDATE", "LSP_DOWNLOAD", "MODELS_FETCH")}
        mcp_server = {"type": "local", "command": ["node", str(self.script_path), "conversation.json"]}
        config = json.loads(run.read_documented_line(self.title)) | {"mcp": {"shop": mcp_server}, "share": "disabled"}
        if APIS[run.model] == "openai":  # The bundled model catalog lacks this model, and its download is disabled.
            config["provider"]["openai"]["models"] = {run.model: {"reasoning": True}}
        write_json(run.home_directory / "opencode.json", config)
        port = find_free_port()
        url = f"http://127.0.0.1:{port}"
        with (
            run_server(["opencode", "serve", f"--port={port}"], f"{url}/global/health", run.home_directory, variables),
            httpx2.Client(base_url=url, timeout=COMMAND_TIMEOUT_SECONDS, trust_env=False) as server,
        ):
            session_id = server.post("/session", json={}).json()["id"]
            for index, turn in enumerate(run.conversation.turns):
                message = {
                    "model": {"providerID": PROVIDER_IDS[APIS[run.model]], "modelID": run.model},
                    "agent": "plan" if self.variant == "plan" and index % 2 == 0 else "build",
                    "tools": {f"shop_{name}": name in turn.tool_names for name in run.conversation.tools},
                    "parts": [{"type": "text", "text": turn.prompt}],
                }
                response = server.post(f"/session/{session_id}/message", json=message)
                if error := response.text if response.is_error else response.json()["info"].get("error"):
                    raise ClientError(f"opencode failed at turn {index + 1}: {str(error)[:500]}")


class CodexClient(CodingAgent):
    """Runs `codex exec` for each turn, and resumes the session with that turn's MCP tools.

    Codex does not send those tools' definitions. The model calls them from JavaScript, through the tool `exec`.
    """

    package, title, script_name = "codex", "Codex", "mcp_server.mjs"
    models = GPT_MODELS
    OFFLINE_SETTINGS = (
        "analytics.enabled = false",
        "check_for_update_on_startup = false",
        "features.apps = false",
        "features.plugins = false",  # Codex otherwise clones its plugin catalog at start-up.
        "feedback.enabled = false",
        'otel.metrics_exporter = "none"',
    )

    def find_tool_name(self, name: str, prompt: Prompt) -> str | None:
        return "exec" if "exec" in prompt.callable else None

    def build_reply(self, turn: Turn, call: ScriptedCall | None, prompt: Prompt) -> Call | str:
        if not call:
            return turn.answer
        return Call("exec", f"text((await tools.mcp__shop__{call.name}({json.dumps(call.arguments)})).content[0].text)")

    def play_conversation(self, run: ClientRun) -> None:
        variables = self.prepare_run(run)
        config_path = run.home_directory / ".codex" / "config.toml"
        config_path.parent.mkdir()
        for index, turn in enumerate(run.conversation.turns):
            mcp_server = {
                "command": "node",
                "args": [str(self.script_path), "conversation.json"],
                "enabled_tools": turn.tool_names,
                "required": True,
            }
            settings = [f"mcp_servers.shop.{name} = {json.dumps(value)}" for name, value in mcp_server.items()]
            config_path.write_text("\n".join([run.read_documented_line(self.title), *self.OFFLINE_SETTINGS, *settings]))
            command = ["codex", "exec", "--skip-git-repo-check", "--model", run.model]
            run.run_command([*command, *(["resume", "--last"] if index else []), turn.prompt], variables)


CLIENTS = [
    VercelClient(),
    VercelClient("clock"),
    StatelessVercelClient("clock-stateless"),
    VercelClient("reminder"),
    OpencodeClient(),
    OpencodeClient("plan"),
    PiClient(),
    CodexClient(),
]
