"""Creation of sub-agents, and delegation of tasks to a session through a tool."""
