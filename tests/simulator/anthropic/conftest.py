"""A function that sends Messages requests with default options."""

import pytest
from simulator.anthropic.builders import (
    CLEAR_AT_BETA,
    INLINE_TOOLS_BETA,
    TOOLS,
)


@pytest.fixture
def create_message(sim, anthropic_client):
    def send_request(*messages, **options):
        defaults = {
            "model": "claude-opus-5",
            "max_tokens": 100,
            "tools": TOOLS,
            "betas": [INLINE_TOOLS_BETA, CLEAR_AT_BETA],
        }
        return anthropic_client.beta.messages.create(messages=list(messages), **defaults | options)

    return send_request
