"""A function that sends Interactions requests with default options."""

import pytest
from simulator.gemini.builders import (
    build_tool,
)


@pytest.fixture
def create_interaction(sim, gemini_client):
    defaults = {"model": "gemini-4-hydrogen", "tools": [build_tool("a"), build_tool("b")], "store": False}
    return lambda *steps, **options: gemini_client.interactions.create(input=list(steps), **defaults | options)
