"""The `Strategy` interface and the planning context that it receives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from harness.model.messages import Definition
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.prompt_tools import Definitions, PromptToolState, diff_definitions

AppendMechanism = Literal["native", "reveal"]
"""The mechanisms that append a tool definition: a native item, or the result of a synthetic tool call."""


@dataclass(frozen=True)
class CacheCosts:
    """The inputs for comparing the cost of keeping the prefix with the cost of a rewrite.

    Attributes:
        prompt_tokens: The prompt size of the last successful request.
        cumulative_unused_bytes: The size of unused definitions, summed over the requests that included them.
        read_ratio: The cache read price, as a multiple of the uncached input price.
        write_ratio: The cache write price, as a multiple of the uncached input price.
        expired: Whether the cache entry has certainly expired, in which case a rewrite costs nothing extra.
        rewrite_discards_reasoning: Whether a rewrite would invalidate earlier reasoning.
        violation_count: The number of replies since the last rewrite that called a soft-removed tool.
    """

    prompt_tokens: int
    cumulative_unused_bytes: float
    read_ratio: float
    write_ratio: float
    expired: bool
    rewrite_discards_reasoning: bool
    violation_count: int


def _allow_any_mechanism(tool: Definition, mechanism: AppendMechanism) -> bool:
    return True


@dataclass(frozen=True)
class Situation:
    """The planning context: the state of a conversation just before a request.

    Attributes:
        caps: The capabilities that the strategy may use.
        prompt_tools: The state of the tools in the prompt so far.
        known: The definitions of all registered tools, offered or not, by name.
        offered: The definitions of the tools that the application currently offers, by name.
        returning: The names of the retracted tools that a timer or a reconnect will offer again.
        mid_loop: Whether the request is inside a tool loop, and so carries tool results.
        predeclare: Whether the user allows withheld tools to be visible to the model.
        cache_costs: The inputs for estimating the cost of a rewrite.
        permanently_retracted: The names of the tools that were retracted with `for_good=True`.
        notice_was_ignored: Whether the model has called a tool that was retracted only by a notice.
        can_append: A predicate for whether the API accepts a definition through a mechanism, "native" or "reveal".
    """

    caps: Capabilities
    prompt_tools: PromptToolState
    known: Definitions
    offered: Definitions
    returning: Set[str]
    mid_loop: bool
    predeclare: bool
    cache_costs: CacheCosts
    permanently_retracted: Set[str] = frozenset()
    notice_was_ignored: bool = False
    can_append: Callable[[Definition, AppendMechanism], bool] = _allow_any_mechanism

    @cached_property
    def _changes(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return diff_definitions(self.prompt_tools.offered, self.offered)

    @property
    def changed(self) -> bool:
        """Whether any tool was offered, redefined or retracted since the last request."""
        return any(self._changes)

    @cached_property
    def new(self) -> list[str]:
        """The names of the tools that were offered or redefined since the last request."""
        return list(self._changes[0])

    @cached_property
    def gone(self) -> list[str]:
        """The names of the tools that were retracted since the last request."""
        return list(self._changes[1])

    def preview_move(self, move: Move) -> PromptToolState:
        """Compute the effect of a move, without modifying this context.

        Args:
            move: The candidate move.

        Returns:
            The state of the tools in the prompt after `move`.
        """
        return self.prompt_tools.apply_move(move, self.known, self.offered)[0]


class Strategy(ABC):
    """The base class for an algorithm that conveys the offered tools to the model.

    A strategy must be stateless, since sessions share one instance. All its inputs are in the `Situation`.

    Attributes:
        name: The lower-case name that users pass as `strategy=`.
        needs: The capability that a model must have for this strategy to be selected, or None.
        uses: The subset of "native", "reveal" and "mask" that it uses. The others are disabled in `Situation.caps`.
    """

    name: str
    needs: str | None = None
    uses: frozenset[str] = frozenset()

    @abstractmethod
    def start(self, context: Situation, reason: str) -> Move:
        """Plan the first request, or a request whose prefix cannot be preserved.

        Args:
            context: The planning context.
            reason: The reason that a new tool list is required, to pass as `Move.why`.

        Returns:
            A move with `strategy` and `declare` set.
        """

    def step(self, context: Situation) -> Move:
        """Plan a request whose prefix can be preserved. The default calls `start` if the offered tools changed.

        Args:
            context: The planning context.

        Returns:
            The move, or `Move()` if there is no change to convey.
        """
        if context.changed:
            return self.start(context, "the offered set changed")
        return Move()
