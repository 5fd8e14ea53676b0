"""A shared simulator, and a client of each official SDK that is connected to it."""

import os

import anthropic
import openai
import pytest
from google import genai
from google.genai.types import HttpOptions, HttpRetryOptions

from harness.simulator import Simulator


@pytest.fixture(scope="module")
def shared_simulator():
    """Module-scoped, like the clients, because constructing a client takes longer than running a test."""
    with pytest.MonkeyPatch.context() as patch, Simulator() as simulator:
        for name in list(os.environ):
            if name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AZURE_", "AWS_")):
                patch.delenv(name)
        yield simulator


@pytest.fixture
def sim(shared_simulator):
    shared_simulator.off = shared_simulator.ignore = ()
    shared_simulator.hit_rate = 1.0
    shared_simulator.respond = lambda prompt: "Noted."
    shared_simulator.reset()
    return shared_simulator


@pytest.fixture(scope="module")
def anthropic_client(shared_simulator):
    with anthropic.Anthropic(base_url=shared_simulator.url, api_key="dummy", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def openai_client(shared_simulator):
    with openai.OpenAI(base_url=shared_simulator.url, api_key="dummy", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def gemini_client(shared_simulator):
    options = HttpOptions(
        base_url=shared_simulator.url, api_version="v1beta", retry_options=HttpRetryOptions(attempts=1)
    )
    with genai.Client(vertexai=False, api_key="dummy", http_options=options) as client:
        yield client
