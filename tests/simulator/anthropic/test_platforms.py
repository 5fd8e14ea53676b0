"""The Messages API on Bedrock, Vertex and Foundry."""

import anthropic
import pytest
from simulator.anthropic.builders import (
    AUTO_CACHE,
    INLINE_TOOLS_BETA,
    TOOLS,
    build_system,
    build_tool_change,
    build_user,
)

from harness.simulator import Call

PLATFORMS = {
    "bedrock": (
        lambda url: anthropic.AnthropicBedrock(base_url=url, api_key="dummy", aws_region="us-east-1"),
        "global.anthropic.claude-opus-5-v1:0",
    ),
    "bedrock-mantle": (
        lambda url: anthropic.AnthropicBedrockMantle(base_url=url, api_key="dummy", aws_region="us-east-1"),
        "anthropic.claude-opus-5",
    ),
    "vertex": (
        lambda url: anthropic.AnthropicVertex(base_url=url, access_token="dummy", region="global", project_id="p"),
        "claude-opus-5@20260101",
    ),
    "foundry": (lambda url: anthropic.AnthropicFoundry(base_url=f"{url}/anthropic", api_key="dummy"), "claude-opus-5"),
}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_platform_streams_and_rejects_its_unsupported_features(sim, platform):
    create_client, model = PLATFORMS[platform]
    request = {"model": model, "max_tokens": 9, "tools": TOOLS, "betas": ["mid-conversation-tool-changes-2026-07-01"]}
    request["messages"] = [build_user("hi"), build_system(build_tool_change("addition", "b"))]
    sim.script(Call("b", {"x": 1}))
    with create_client(sim.url) as client:
        with client.beta.messages.stream(**request) as stream:
            assert stream.get_final_message().content[0].input == {"x": 1}
        for extra, is_unsupported in [
            ({"betas": [INLINE_TOOLS_BETA]}, platform != "foundry"),
            (AUTO_CACHE, platform == "bedrock"),
        ]:
            try:
                client.beta.messages.create(**request | extra)
            except anthropic.BadRequestError:
                assert is_unsupported
            else:
                assert not is_unsupported
