"""The tools that a session knows, and the operations that change which of them are offered."""
