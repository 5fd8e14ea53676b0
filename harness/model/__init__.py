"""The data model that all other packages share: messages, content, usage, settings and errors."""
