"""`harness simulate`: the vendor simulator as a local server."""

import contextlib
import os
import time
from pathlib import Path
from typing import Annotated

import typer

from harness import ConfigError


def simulate(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 picks a free one.")] = 8642,
    script: Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML list of replies and faults.")] = None,
    off: Annotated[list[str] | None, typer.Option(metavar="FEATURE", help="Reject a feature. Repeatable.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="FEATURE", help="Ignore a feature. Repeatable.")] = None,
    hit_rate: Annotated[float, typer.Option(min=0, max=1, help="The hit rate of Gemini's best-effort cache.")] = 1.0,
    chat_server: Annotated[str | None, typer.Option(metavar="NAME", help="A server such as llama-cpp or vllm.")] = None,
) -> None:
    """Serve simulated Claude, GPT and Gemini APIs, with validation and prompt caching. Needs no API key."""
    from harness.model.files import load_file
    from harness.simulator import SimulatedClock, Simulator
    from harness.simulator.script_file import ScriptEntry

    entries = load_file(script, list[ScriptEntry]) if script else []
    try:
        simulator = Simulator(
            off=off or (),
            ignore=ignore or (),
            hit_rate=hit_rate,
            clock=SimulatedClock(time.time),
            keep=False,
            port=port,
            chat_server=chat_server,
        )
    except ValueError as error:
        raise ConfigError(str(error)) from None
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise ConfigError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None
    with simulator, contextlib.suppress(KeyboardInterrupt):
        simulator.script(*(entry.to_outcome() for entry in entries))
        typer.echo(
            f"Simulating Claude, GPT and Gemini at {simulator.url} (scripted replies: {len(entries)})\n"
            f'  harness:  Session(model, base_url="{simulator.url}", api_key="dummy", platform="direct")\n'
            "  any SDK:  the same base URL and any key\n"
            "Ctrl-C stops it."
        )
        while True:
            time.sleep(3600)
