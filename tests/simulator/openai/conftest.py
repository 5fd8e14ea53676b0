"""A function that sends Responses requests with default options."""

import pytest
from simulator.openai.builders import (
    build_tool,
)


@pytest.fixture
def create_response(sim, openai_client):
    defaults = {"model": "gpt-6.2-sol", "tools": [build_tool("a"), build_tool("b")], "store": False}
    return lambda *items, **options: openai_client.responses.create(input=list(items), **defaults | options)
