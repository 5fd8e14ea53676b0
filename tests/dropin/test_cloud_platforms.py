"""The drop-in optimizes Claude's requests on Vertex, Foundry and Bedrock, unless their body is signed."""

import anthropic
import httpx2
import pytest
from agents import Claude
from dropin.helpers import find_rewrites, run_tool_loop

from harness.dropin import RequestOptimizer
from harness.dropin.clients import create_client
from harness.simulator import Call, Fault

BOTH_TOOLS = ["read", "edit"]
MODEL_PREFIXES = {"vertex": "", "foundry": "", "bedrock": "global.anthropic.", "bedrock-mantle": "anthropic."}
for_each_platform = pytest.mark.parametrize("platform", MODEL_PREFIXES)


class LoopbackTransport(httpx2.HTTPTransport):
    """Sends every request to the simulator, so that the SDKs can use the platforms' real host names."""

    def __init__(self, url):
        super().__init__(verify=False)
        self.url = httpx2.URL(url)

    def handle_request(self, request):
        url = self.url.copy_with(raw_path=request.url.raw_path)
        return super().handle_request(httpx2.Request("POST", url, headers=request.headers, content=request.read()))


class CloudClaude(Claude):
    def connect(self, platform, http_client, key, project="first"):
        options = {"http_client": http_client, "max_retries": 0}
        if platform == "vertex":
            self.sdk = anthropic.AnthropicVertex(region="us-east5", project_id=project, access_token=key, **options)
        elif platform == "foundry":
            self.sdk = anthropic.AnthropicFoundry(resource=project, azure_ad_token_provider=lambda: key, **options)
        elif platform == "bedrock":
            self.sdk = anthropic.AnthropicBedrock(aws_region="us-east-1", api_key=key, **options)
        else:
            self.sdk = anthropic.AnthropicBedrockMantle(aws_region="us-east-1", api_key=key, **options)


@pytest.fixture
def client(sim):
    optimizer = RequestOptimizer(clock=sim.clock)
    with create_client(optimizer, transport=LoopbackTransport(sim.url), trust_env=False) as client:
        yield client
    assert optimizer.tally.internal_errors == {}


@pytest.fixture
def create_agent(client):
    def create_agent(platform, model="claude-opus-5", **options):
        return CloudClaude(MODEL_PREFIXES[platform] + model, platform, client, key="dummy-token-0", **options)

    return create_agent


@for_each_platform
@pytest.mark.parametrize(("model", "stream"), [("claude-opus-5", False), ("claude-sonnet-5", True)])
def test_tool_changes_preserve_the_prefix(sim, create_agent, platform, model, stream):
    prompts = run_tool_loop(sim, create_agent(platform, model), ["read"], ["read"], BOTH_TOOLS, ["read"], stream=stream)
    assert [exchange.status for exchange in sim.exchanges] == [200] * 4
    assert find_rewrites(prompts[1:]) == []
    assert sim.exchanges[-1].usage.cache_read > 0.9 * prompts[-1].tokens


@for_each_platform
def test_a_streamed_call_to_an_unlisted_tool_is_replaced(sim, create_agent, platform):
    agent = create_agent(platform, "claude-sonnet-5")
    run_tool_loop(sim, agent, BOTH_TOOLS, BOTH_TOOLS, stream=True)
    sim.script(Call("edit"), Call("read"))
    assert agent.run_step(["read"], stream=True) == ["read"]


def test_a_failed_retry_ends_a_bedrock_stream_with_an_exception(sim, create_agent):
    agent = create_agent("bedrock", "claude-sonnet-5")
    run_tool_loop(sim, agent, BOTH_TOOLS, BOTH_TOOLS, stream=True)
    sim.script(Call("edit"), Fault(429, "Too many tokens."))
    with pytest.raises(anthropic.APIError, match="Too many tokens"):
        agent.run_step(["read"], stream=True)


def test_bedrock_betas_are_merged_in_the_body(sim, create_agent):
    agent = create_agent("bedrock", extra_headers={"anthropic-beta": "context-1m-2025-08-07"})
    prompts = run_tool_loop(sim, agent, ["read"], ["read"], BOTH_TOOLS)
    assert prompts[-1].body["anthropic_beta"] == ["context-1m-2025-08-07", "mid-conversation-tool-changes-2026-07-01"]


@for_each_platform
def test_a_conversation_survives_a_new_token_in_each_request(sim, create_agent, client, platform):
    agent, prompts = create_agent(platform), []
    for index, tools in enumerate([BOTH_TOOLS, BOTH_TOOLS, ["read"], ["read", "list"], BOTH_TOOLS]):
        agent.connect(platform, client, f"dummy-token-{index}")
        prompts += run_tool_loop(sim, agent, tools, stream=bool(index % 2))
    assert find_rewrites(prompts[1:]) == []


@for_each_platform
def test_another_token_with_the_same_messages_is_shown_only_its_own_tools(sim, create_agent, client, platform):
    first, second = create_agent(platform), create_agent(platform)
    second.connect(platform, client, "dummy-token-of-another-user")
    run_tool_loop(sim, first, ["read", "private"], ["read", "private"], ["read"])
    prompts = run_tool_loop(sim, second, ["read"], ["read"], ["read"])
    assert [prompt.visible for prompt in prompts] == [{"read"}] * 3


@pytest.mark.parametrize("platform", ["vertex", "foundry"])
def test_a_history_is_not_recognised_in_another_project(sim, create_agent, client, platform):
    agent = create_agent(platform)
    run_tool_loop(sim, agent, ["read", "private"], ["read", "private"])
    agent.connect(platform, client, "dummy-token-of-another-user", project="second")
    (prompt,) = run_tool_loop(sim, agent, ["read"])
    assert "private" not in str(prompt.body)


def test_a_signed_request_is_sent_once_and_unchanged(sim, create_agent, client):
    agent = create_agent("bedrock")
    credentials = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
    agent.sdk = anthropic.AnthropicBedrock(**credentials, http_client=client, max_retries=0)
    prompts = run_tool_loop(sim, agent, ["read"], ["read"])
    sim.script(Fault(400, "The block is bound to a different conversation."))
    with pytest.raises(anthropic.BadRequestError):
        agent.run_step(["read"])
    assert "cache_control" not in str(prompts[-1].body)
    assert client.mender.tally.passthrough_reasons == {"the request's body is signed": 3}


@pytest.mark.parametrize(
    "path",
    [
        "/model/amazon.titan-embed-text-v2:0/invoke",
        "/v1/projects/a/publishers/anthropic/models/count-tokens:rawPredict",
    ],
)
def test_other_cloud_operations_are_not_model_requests(path):
    assert not RequestOptimizer().is_model_request("POST", path)
