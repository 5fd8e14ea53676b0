"""Durable conversations as Temporal workflows. See `docs/guides/temporal.md`.

A client writes a command to the store's inbox, and sends Temporal only the command's number. A worker's activity opens
the conversation, applies the pending commands, executes one step of the run, and closes the conversation.
"""

from importlib.util import find_spec

if find_spec("temporalio") is None:
    raise ImportError("harness.temporal requires Temporal's SDK: pip install 'tool-routing-harness[temporal]'")

from harness.temporal.client import DurableSession
from harness.temporal.worker import make_worker
from harness.temporal.workflow import ConversationWorkflow

__all__ = ["ConversationWorkflow", "DurableSession", "make_worker"]
