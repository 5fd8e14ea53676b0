"""The drop-in: HTTP middleware that preserves the prompt cache of an agent that resends its history and tools."""

from harness.dropin.clients import async_http_client, http_client
from harness.dropin.optimizer import RequestOptimizer

__all__ = ["RequestOptimizer", "async_http_client", "http_client"]
