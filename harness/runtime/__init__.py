"""The classes that users hold, the agent loop, and all of their I/O.

Each subpackage or module imports only those listed below it:

- `session`: `Session`, `AsyncSession` and `Conversation`, and their creation, resumption and shutdown.
- `subagents`: `fork()`, `child()` and `as_tool()`.
- `loop`: the agent loop, model requests, retries, fallbacks and compaction.
- `components`, `options`: the assembly of one session's components, and the types of its keyword arguments.
- `tool_calls`: authorization and execution of tool calls.
- `registry`: the known tools and the offered set.
- `core`, `mcp`: the event log, journal writer, model connection, hooks and telemetry; MCP clients.
- `effects`: I/O as data, and the blocking and asyncio drivers that perform it.

A request goes from `session/session.py` through `loop/agent_loop.py` and `loop/model_request.py` to
`effects/drivers.py`, which passes it to the transport.
"""
