"""Authorization, execution and tracking of tool calls, and the built-in search and history tools."""
