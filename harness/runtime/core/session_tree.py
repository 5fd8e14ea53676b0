"""The state that a root session shares with all of its sub-agents."""

import os
import threading
import weakref
from collections.abc import Callable
from decimal import Decimal
from typing import Protocol

from harness.model.errors import StateError
from harness.providers.endpoint_memory import EndpointMemory
from harness.providers.transport import Transport

Clock = Callable[[], float]
SessionPath = tuple[str, ...]
"""The ids of a session's ancestors, from the root, followed by its own id."""


class SessionTreeMember(Protocol):
    """The operations that a `SessionTree` needs from each of its sessions."""

    def get_active_transport(self) -> Transport | None:
        """Return the transport that the session uses, or None if it or an ancestor is closed."""

    def find_unshareable_resource(self) -> str | None:
        """Return the name of a resource that prevents use of the session in a forked process, or None."""

    def reset_after_fork(self) -> None:
        """Replace the session's per-process state in a forked process."""


class SessionTree:
    """The lock, clock, transports and in-flight requests of a root session and its sub-agents.

    Attributes:
        clock: The time source for timers and cache ages.
        memory: The cache of features that endpoints do not support.
        is_async: Whether the sessions run on asyncio.
        lock: Guards the state of every session in the tree, since each can modify the others. `atomic` acquires it.
        pid: The id of the process that owns the tree.
        open_transports: The transports that have not been closed.
        in_flight: The maximum expected cost of each in-flight request, by the path of the session that sent it.
        started_tool_names: The tools whose calls have started, even if a rewind or a compaction removed the call.
    """

    def __init__(self, clock: Clock, memory: EndpointMemory, *, is_async: bool) -> None:
        self.clock = clock
        self.memory = memory
        self.is_async = is_async
        self.lock = threading.RLock()
        self.pid = os.getpid()
        self.open_transports: set[Transport] = set()
        self.in_flight: dict[SessionPath, Decimal] = {}
        self.started_tool_names: set[str] = set()
        self._members = weakref.WeakKeyDictionary[SessionTreeMember, None]()  # A weak set with insertion order.

    def add_member(self, member: SessionTreeMember) -> None:
        """Add a session to the tree by weak reference."""
        self._members[member] = None

    def pop_unused_transports(self) -> list[Transport]:
        """Remove and return the transports that no open session uses. The caller must hold `lock`."""
        unused = self.open_transports - {member.get_active_transport() for member in self._members}
        self.open_transports -= unused
        return list(unused)

    def reset_after_fork(self) -> None:
        """Replace all state that is shared with the parent process.

        Raises:
            StateError: A session has a resource, such as a journal, that two processes cannot share.
        """
        members = list(self._members)
        for member in members:
            if resource := member.find_unshareable_resource():
                raise StateError(
                    f"This session was created before os.fork(), and two processes cannot share its {resource}. "
                    "Create the session in this process."
                )
        self.lock, self.pid = threading.RLock(), os.getpid()
        self.open_transports, self.in_flight, self.memory = set(), {}, EndpointMemory()
        for member in members:
            member.reset_after_fork()
