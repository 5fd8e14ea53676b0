"""Tools that the vendor runs go by the same offer() and retract()."""

from harness import HostedMCP, Session, WebSearch
from harness.testing import Simulator

tracker = HostedMCP("tracker", url="https://mcp.example.com/mcp", token="a-token", tools=["list", "close"])
with Simulator() as sim, Session("claude-opus-5", tools=[WebSearch(), tracker], **sim.connection) as session:
    session.run("Look into the crash.")
    session.retract("web_search", "tracker.close")
    session.run("Now summarise it.")
    for change in sim.exchanges[-1].prompt.body["messages"][-1]["content"]:
        print(change["type"], change["tool"])

# Prints:
# tool_removal {'type': 'tool_reference', 'name': 'web_search'}
# tool_removal {'type': 'mcp_tool_reference', 'server_name': 'tracker', 'name': 'close'}
