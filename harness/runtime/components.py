"""Assembles the components of one session, and releases the resources that they hold."""

import contextlib
import os
import weakref
from collections.abc import Iterator

from harness.providers.endpoint import Endpoint
from harness.providers.transport import Transport
from harness.runtime.core.event_log import EventLog
from harness.runtime.core.hook_dispatcher import HookDispatcher, SessionReference
from harness.runtime.core.model_connection import ModelConnection
from harness.runtime.core.persistence import JournalWriter
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.runtime.tool_calls.authorization import CallAuthorizer
from harness.runtime.tool_calls.call_tracker import CallTracker
from harness.tools.toolset import LiveToolset


class SessionComponents:
    """The components of one `Session`, `AsyncSession` or `Conversation`, and its node in the session tree.

    Code that creates, runs or closes a whole session takes this object. All other code takes only the components that
    it uses. No component refers back to this object, so a discarded sub-agent leaves the tree without a GC cycle.

    Attributes:
        event_log: The engine, its lock and its journal.
        connection: The endpoint and the settings.
        registry: The tools and the offered set.
        hooks: Calls plugin hooks.
        authorizer: Decides whether each tool call may run.
        tracker: The running tool calls.
        get_session: A weak reference to the object that the application holds.
        children: The components of the sub-agents that still exist.
    """

    def __init__(
        self,
        event_log: EventLog,
        endpoint: Endpoint,
        get_session: SessionReference,
        parent: "SessionComponents | None" = None,
    ) -> None:
        self.event_log = event_log
        self.connection = ModelConnection(event_log, endpoint)
        self.registry: ToolRegistry = ToolRegistry(self.connection, parent.registry if parent else None)
        self.hooks = HookDispatcher(event_log.plugins, get_session)
        self.authorizer = CallAuthorizer(self.registry, self.hooks)
        self.tracker = CallTracker(event_log)
        self.get_session = get_session
        self.children: weakref.WeakSet[SessionComponents] = weakref.WeakSet()
        self._parent = parent  # The path from the root to a live sub-agent must stay alive.
        if parent:
            parent.children.add(self)
        event_log.tree.add_member(self)

    def iter_subtree(self) -> Iterator["SessionComponents"]:
        """Yield this object, then the components of all sub-agents, depth first."""
        yield self
        for child in list(self.children):
            yield from child.iter_subtree()

    # Resources

    def release_resources(self) -> None:
        """Close the journal and detach the MCP servers. This is idempotent."""
        _release_resources(self.event_log.writer, self.registry.catalog.attached_servers, self.event_log.tree.pid)

    def release_when_collected(self, session: object) -> None:
        """Release the resources when `session` is garbage collected."""
        # The finalizer must not reference the registry. A tool may reference `session`, which would then stay alive.
        writer, servers = self.event_log.writer, self.registry.catalog.attached_servers
        weakref.finalize(session, _release_resources, writer, servers, self.event_log.tree.pid)

    @contextlib.contextmanager
    def release_on_error(self) -> Iterator[None]:
        """Release the resources if the `with` block, which initializes the session, raises."""
        try:
            yield
        except BaseException:
            self.release_resources()
            raise

    # SessionTreeMember

    def get_active_transport(self) -> Transport | None:
        """Return the transport that the session uses, or None if it or an ancestor is closed."""
        return None if self.event_log.is_lineage_closed() else self.connection.endpoint.transport

    def find_unshareable_resource(self) -> str | None:
        """Return the name of a resource that prevents use of the session in a forked process, or None."""
        if self.event_log.writer.journal is not None:
            return "journal"
        if self.registry.catalog.listings:
            return "MCP servers"
        if self.connection.endpoint.options.get("client") is not None:
            return "client"
        if self.event_log.state.settings.budget is not None:
            return "budget"
        return None

    def reset_after_fork(self) -> None:
        """Discard the parent process's running calls, and create a new transport."""
        self.tracker.running_calls.clear()
        self.connection.recreate_endpoint()


def _release_resources(writer: JournalWriter, servers: list[LiveToolset], owner_pid: int) -> None:
    if owner_pid != os.getpid():
        return  # After os.fork(), the resources still belong to the parent process.
    with writer.lock:  # A deferred release and a second `close()` can run concurrently.
        writer.close()
        while servers:
            servers.pop().detach_session()
