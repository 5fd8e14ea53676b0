"""Tools, toolsets and skills, with schema generation and argument validation."""
