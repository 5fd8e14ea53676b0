"""Offering a changed definition replaces the old one."""

from harness import Session, Tool
from harness.testing import Simulator


def create_deploy_tool(regions: list[str]) -> Tool:
    schema = {"type": "object", "properties": {"region": {"enum": regions}}, "required": ["region"]}
    return Tool(name="deploy", description="Deploy.", parameters=schema, handler=lambda region: f"Live in {region}.")


with Simulator() as sim, Session("claude-opus-5", tools=[create_deploy_tool(["eu"])], **sim.connection) as session:
    session.run("Where can you deploy?")
    session.offer(create_deploy_tool(["eu", "us"]))
    session.run("And now?")
    print(sim.exchanges[-1].prompt.definitions["deploy"]["parameters"]["properties"])
    print("rewrote the prompt:", session.requests[-1].rewrite)

# Prints:
# {'region': {'enum': ['eu', 'us']}}
# rewrote the prompt: False
