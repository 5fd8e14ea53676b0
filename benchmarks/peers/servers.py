"""Runs a server as a subprocess on a loopback port."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from environments import build_client_environment

STARTUP_TIMEOUT_SECONDS = 600


def is_responding(url: str) -> bool:
    try:
        httpx2.get(url, timeout=2, trust_env=False)
    except httpx2.TransportError:
        return False
    return True


@contextmanager
def run_server(command: list, health_url: str, home_directory: Path, variables: dict[str, str]) -> Iterator[None]:
    """Start `command` in `home_directory`, with `variables` added to an emptied environment. Wait for `health_url`."""
    environment, log_path = build_client_environment(home_directory) | variables, home_directory / "server.log"
    with log_path.open("w") as log:
        process = subprocess.Popen(
            command, cwd=home_directory, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while not is_responding(health_url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not respond at {health_url}: {log_path.read_text()[-1000:]}")
            time.sleep(0.2)
        yield
    finally:
        process.kill()
        process.wait()
