"""The pytest fixtures.

pytest loads this plugin in every test run, including in projects whose own `harness.py` shadows the library. Its entry
point therefore uses the top-level package name `harness_pytest`, and it imports the library only inside a fixture.
"""

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from harness.simulator import Simulator

VENDOR_PREFIXES = ("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_")
SERVER_KEY_PATTERN = re.compile(
    r"(BASETEN|CEREBRAS|DEEPSEEK|FIREWORKS|GROQ|O?LLAMA|MISTRAL|MOONSHOT(AI)?"
    r"|OPENROUTER|SGLANG|TOGETHER|VLLM|XAI|ZAI)_API_KEY"
)


@pytest.fixture
def no_vendor_keys(monkeypatch: pytest.MonkeyPatch) -> None:
    """Unset the vendors' environment variables and the compatible servers' API keys, so that no test can use them.

    Args:
        monkeypatch: The pytest fixture that restores the variables after the test.
    """
    for name in list(os.environ):
        if name.startswith(VENDOR_PREFIXES) or SERVER_KEY_PATTERN.fullmatch(name):
            monkeypatch.delenv(name)


@pytest.fixture
def simulator(no_vendor_keys: None) -> Iterator["Simulator"]:
    """Run a simulator for the duration of the test.

    Args:
        no_vendor_keys: The fixture that unsets real API keys.

    Yields:
        The simulator. Queue replies with `script`, and pass `**simulator.connection` to a session.
    """
    from harness.simulator import Simulator

    with Simulator() as instance:
        yield instance
