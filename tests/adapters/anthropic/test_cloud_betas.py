"""Claude's beta features on Bedrock and Vertex."""

import anthropic
import pytest
from support import LONG_SYSTEM_PROMPT, OPUS

from harness import Session


def create_cloud_session(sim, platform, **options):
    if platform == "bedrock":
        client = anthropic.AnthropicBedrock(base_url=sim.url, api_key="dummy", aws_region="us-east-1")
    else:
        client = anthropic.AnthropicVertex(base_url=sim.url, region="global", project_id="test", access_token="dummy")
    return Session(OPUS, client=client, system=LONG_SYSTEM_PROMPT, **options)


@pytest.mark.parametrize("platform", ["bedrock", "vertex"])
def test_effort_change_preserves_the_cache(sim, platform):
    with create_cloud_session(sim, platform, effort="low") as session:
        session.run("One.")
        session.effort = "high"
        session.run("Two.")
    assert sim.exchanges[-1].usage.cache_read >= sim.exchanges[0].usage.cache_write


def test_reminder_on_bedrock_needs_no_beta(sim):
    with create_cloud_session(sim, "bedrock") as session:
        session.remind("Be brief.")
        session.run("Go.")
    assert [exchange.status for exchange in sim.exchanges] == [200]
    assert "Be brief." in sim.exchanges[0].prompt.text
