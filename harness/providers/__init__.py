"""The provider interfaces, plugin loading, and the resolution of a model name to an endpoint."""
