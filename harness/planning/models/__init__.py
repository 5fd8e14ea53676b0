"""The model table: capabilities and compatible servers, resolved from built-in, plugin and user rules."""
