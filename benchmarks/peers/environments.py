"""Each peer's virtual environment, and the worker process that runs a client in it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PEERS_DIRECTORY = Path(__file__).resolve().parent
FRAMEWORKS = ["langchain", "litellm", "openai-agents", "pydantic-ai"]
PEERS = ["anthropic-runner", *FRAMEWORKS]
DUMMY_KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM's proxy requires a strong master key, which its clients send.
LITELLM_FILES = ("ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "MODEL_COST_MAP", "POLICY_TEMPLATES")
OFFLINE_ENVIRONMENT = {
    **{f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_FILES},
    "LITELLM_MODE": "PRODUCTION",  # Or it would load a .env file.
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "NO_PROXY": "*",
}
"""A client's whole environment: it inherits no key, proxy or setting."""


def build_client_environment(home_directory: Path) -> dict[str, str]:
    """Return the whole environment of a real client, which reads dummy keys from the vendors' usual variables."""
    keys = {f"{vendor}_API_KEY": DUMMY_KEY for vendor in ("ANTHROPIC", "OPENAI", "GOOGLE")}
    telemetry = {"AGNO_TELEMETRY": "false", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"}
    return {**OFFLINE_ENVIRONMENT, **keys, **telemetry, "HOME": str(home_directory), "PATH": os.defpath}


def clear_vendor_variables() -> None:
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AWS_")):
            del os.environ[name]


def get_interpreter(client: str) -> str:
    """Return a client's interpreter. A peer's environment is created on first use, and when its pins change."""
    directory, pins = PEERS_DIRECTORY / f".venv-{client}", PEERS_DIRECTORY / "requirements" / f"{client}.txt"
    if not pins.exists():
        return sys.executable
    interpreter, stamp = str(directory / "bin" / "python"), directory / pins.name
    if not stamp.exists() or stamp.read_text() != pins.read_text():
        print(f"Installing {client} in {directory.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", directory], check=True)
        _install_packages(interpreter, "-r", pins)
        shutil.copy(pins, stamp)
    return interpreter


def install_project(client: str) -> None:
    """Install this project beside a peer, for the examples that import both."""
    interpreter = get_interpreter(client)
    if subprocess.run([interpreter, "-I", "-c", "import harness.dropin"], capture_output=True).returncode:
        _install_packages(interpreter, "--editable", PEERS_DIRECTORY.parents[1])


def _install_packages(interpreter: str, *requirements: str | Path) -> None:
    if shutil.which("uv"):
        command = ["uv", "pip", "install", "--compile-bytecode", "--python", interpreter]
    else:
        command = [interpreter, "-m", "pip", "install"]
    subprocess.run([*command, "--quiet", *requirements], check=True)


class Worker:
    """A client in its own process. Each job and each result is one line of JSON."""

    def __init__(self, name: str, process: subprocess.Popen) -> None:
        self.name = name
        self.process = process

    def run_job(self, job: dict) -> dict:
        try:
            print(json.dumps(job), file=self.process.stdin, flush=True)
            return json.loads(self.process.stdout.readline())
        except (OSError, ValueError):
            return {"error": f"the client's process ended with status {self.process.wait()}"}


@contextmanager
def start_worker(client: str, package: str = "clients", environment: dict = OFFLINE_ENVIRONMENT) -> Iterator[Worker]:
    command, pipe = [get_interpreter(client), "-m", package, client], subprocess.PIPE
    process = subprocess.Popen(command, cwd=PEERS_DIRECTORY, env=environment, stdin=pipe, stdout=pipe, text=True)
    try:
        yield Worker(client, process)
    finally:
        process.kill()
        process.communicate()
