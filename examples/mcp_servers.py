"""A real MCP server, offered as a toolset and then partly retracted. Needs `pip install mcp-server-time`."""

import sys

from harness import MCPServer, Session
from harness.testing import Call, Simulator

clock = MCPServer("time", command=[sys.executable, "-m", "mcp_server_time"])
with Simulator() as sim, Session("gpt-6.2-sol", tools=[clock], **sim.connection) as session:
    print(sorted(session.offered))
    session.retract("convert_time")
    sim.script(Call("get_current_time", {"timezone": "Asia/Tokyo"}), lambda seen: seen.results[0].text.split('"')[3])
    print(session.run("What time is it in Tokyo?"))
    session.retract(clock)
    print(sorted(session.offered))

# Prints:
# ['convert_time', 'get_current_time']
# Asia/Tokyo
# []
