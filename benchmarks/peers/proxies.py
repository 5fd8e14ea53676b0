"""Runs this project's proxy, LiteLLM's and Headroom as subprocesses in front of a loopback upstream."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from client_runs import Route
from environments import DUMMY_KEY, get_interpreter
from many_streams import find_free_port
from servers import run_server
from techniques import APIS

_SYSTEM_BREAKPOINT = {"location": "message", "role": "system"}
# The positions that LiteLLM's own `enable_anthropic_prompt_caching` uses.
DEFAULT_BREAKPOINTS = (_SYSTEM_BREAKPOINT, {"location": "message", "index": -1})
# What a user would add after finding that the client's last message is transient.
TUNED_BREAKPOINTS = (*DEFAULT_BREAKPOINTS, {"location": "message", "index": -2})


@contextmanager
def _run_proxy(command: list, health_path: str, variables: dict[str, str]) -> Iterator[str]:
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryDirectory() as home_directory,
        run_server([*command, f"--port={port}"], url + health_path, Path(home_directory), variables),
    ):
        yield url


def run_harness_proxy(upstream: str) -> AbstractContextManager[str]:
    command = [sys.executable, "-m", "harness.cli", "proxy", f"--upstream={upstream}", "--platform=direct"]
    return _run_proxy(command, "/healthz", {})


@contextmanager
def run_litellm_proxy(upstream: str, breakpoints: tuple[dict, ...] = ()) -> Iterator[str]:
    """Yield the URL of a proxy that injects `breakpoints`, in the format of `cache_control_injection_points`."""
    models = []
    for model, api in APIS.items():
        parameters = {"model": f"{api}/{model}", "api_base": upstream, "api_key": DUMMY_KEY}
        if breakpoints and api != "gemini":
            parameters["cache_control_injection_points"] = breakpoints
        if breakpoints and api == "openai":  # Without this, LiteLLM injects GPT's breakpoints only for OpenAI's host.
            parameters["prompt_cache_options"] = {"mode": "implicit"}
        models.append({"model_name": model, "litellm_params": parameters})
    program = Path(get_interpreter("litellm-proxy")).with_name("litellm")
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        json.dump({"model_list": models, "general_settings": {"master_key": DUMMY_KEY}}, config)
        config.flush()
        command = [program, "--config", config.name, "--host=127.0.0.1", "--telemetry=False"]
        with _run_proxy(command, "/health/liveliness", {}) as url:
            yield url


def run_headroom_proxy(upstream: str) -> AbstractContextManager[str]:
    """Run Headroom offline, with its default settings except the rate limit of 60 requests a minute."""
    program = Path(get_interpreter("headroom")).with_name("headroom")
    upstreams = [
        f"--{vendor}-api-url={upstream}" for vendor in ("anthropic", "openai", "gemini", "cloudcode", "vertex")
    ]
    options = ["--host=127.0.0.1", "--no-rate-limit", "--no-telemetry", "--no-subscription-tracking"]
    # tiktoken would download its vocabularies. LiteLLM, a dependency of Headroom, includes them.
    vocabularies = next(program.parents[1].glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers"))
    variables = {"HEADROOM_OFFLINE": "1", "HEADROOM_BEACON": "off", "TIKTOKEN_CACHE_DIR": str(vocabularies)}
    return _run_proxy([program, "proxy", *upstreams, *options], "/readyz", variables)


COMPETING_ROUTES: dict[str, Route] = {
    "litellm": lambda simulator, *_: run_litellm_proxy(simulator.url, DEFAULT_BREAKPOINTS),
    "litellm-tuned": lambda simulator, *_: run_litellm_proxy(simulator.url, TUNED_BREAKPOINTS),
    "headroom": lambda simulator, *_: run_headroom_proxy(simulator.url),
}
