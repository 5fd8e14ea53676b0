"""Helpers that the proxy's tests share."""

from agents import SYSTEM

TOKEN = "dummy-access-token-0123456789"
REQUEST = {"model": "claude-opus-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
CACHEABLE_REQUEST = {**REQUEST, "system": SYSTEM}
"""It is unchanged the first time, and gets a cache breakpoint once its system prompt has recurred."""


def stop_proxy(server):
    """Shut `server` down. Every request has then been logged and recorded."""
    server.should_exit = True
    server.thread.join()
