"""The values of the `anthropic-beta` header that enable simulated features."""

INLINE_TOOLS = "inline-tools-2026-09-15"
TOOL_CHANGES = "mid-conversation-tool-changes-2026-07-01"
CLEAR_AT = "mid-conversation-system-clear-at-2026-08-21"
PER_TURN_EFFORT = "mid-conversation-output-config-2026-07-01"
THINKING_BINDING = "thinking-binding-controls-2026-08-01"
MCP_INLINE = ("mcp-client-2026-09-15", "mcp-client-2026-11-21")
MCP_LEGACY = "mcp-client-2025-04-04"
MCP_ALL_VERSIONS = (*MCP_INLINE, MCP_LEGACY, "mcp-client-2025-11-20")
