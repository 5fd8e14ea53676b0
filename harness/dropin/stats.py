"""Counts the drop-in's requests, optimizations and costs, and formats them as a summary."""

import logging
import os
import threading
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal

from harness.dropin.request_plan import Optimization
from harness.model.usage import format_cost

log = logging.getLogger("harness")

MAX_PASSTHROUGH_REASONS = 100
_OPTIMIZATION_DESCRIPTIONS: dict[str, str] = {
    Optimization.TOOL_CHANGES: "kept the prefix through tool changes",
    Optimization.TOOL_ORDER: "had their tools put back in order",
    Optimization.BREAKPOINTS_ADDED: "got cache markers",
    Optimization.INSTRUCTIONS_MOVED: "had their instructions moved to where they are cached",
    Optimization.SYSTEM_TEXT_MOVED: "had varying system text moved after the cached prefix",
    Optimization.TTL_EXTENDED: "got the longer cache TTL",
    Optimization.EFFORT_APPENDED: "kept the prefix through an effort change",
    Optimization.WRITES_REMOVED: "went without a cache write that would not be read",
    Optimization.LOADER_ADDED: "were made ready for tools to be added",
    Optimization.ALLOW_LIST: "were restricted to the tools that they list",
    Optimization.REASONING_DROPPED: "went without reasoning that was bound to another prompt",
}


class OptimizerStats:
    """The drop-in's thread-safe counters. `cost` and `unmodified_cost` cover the requests with a known price."""

    def __init__(self) -> None:
        self.request_count = 0
        self.optimized_count = 0
        self.optimizations: Counter[str] = Counter()
        self.retried_count = 0
        """The number of requests that were retried, after a rejection or a call to an unlisted tool."""
        self.unpriced_count = 0
        self.unanswered_count = 0
        """The number of requests that received no response. The vendor may still have billed them."""
        self.passthrough_reasons: Counter[str] = Counter()
        """The number of requests that were sent unmodified, by reason."""
        self.internal_errors: Counter[str] = Counter()
        """The number of exceptions in the drop-in's own code, by type and source line."""
        self.cost = Decimal(0)
        self.unmodified_cost = Decimal(0)
        self._lock = threading.RLock()  # The garbage collector can finalize a request while the lock is held.

    def add_success(
        self, optimizations: Iterable[str], *, attempt_count: int, cost: Decimal | None, unmodified_cost: Decimal | None
    ) -> None:
        """Count a successful request. It is unpriced if `cost` or `unmodified_cost` is None."""
        with self._lock:
            self.request_count += 1
            self.optimized_count += bool(optimizations)
            self.optimizations.update(optimizations)
            self.retried_count += attempt_count > 1
            if cost is None or unmodified_cost is None:
                self.unpriced_count += 1
            else:
                self.cost += cost
                self.unmodified_cost += unmodified_cost

    def add_failure(self, *, has_response: bool, discarded_cost: Decimal | None) -> None:
        """Count a failed request. `discarded_cost` is the cost of its earlier, discarded replies."""
        with self._lock:
            self.unanswered_count += not has_response
            self.cost += discarded_cost or 0

    def add_passthrough(self, reason: str) -> None:
        """Count a request that was sent unmodified because of `reason`."""
        with self._lock:
            if reason not in self.passthrough_reasons and len(self.passthrough_reasons) >= MAX_PASSTHROUGH_REASONS:
                reason = "other reasons"
            self.passthrough_reasons[reason] += 1

    def add_internal_error(self, error: Exception) -> None:
        """Count `error`, and warn once for each source line. Its message is omitted, as it can quote a prompt."""
        frame = traceback.extract_tb(error.__traceback__)[-1]
        location = f"{type(error).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}"
        with self._lock:
            self.internal_errors[location] += 1
            is_first = self.internal_errors[location] == 1
        if is_first:
            log.warning("The drop-in had an internal error (%s). Requests still succeed, but may cost more.", location)

    @contextmanager
    def suppress_errors(self) -> Iterator[None]:
        """Count and suppress exceptions, so that an accounting bug cannot fail a request that is already billed."""
        try:
            yield
        except Exception as error:
            self.add_internal_error(error)

    def summary(self) -> str:
        """Format the counters as a report.

        Returns:
            Lines of text with the optimizations applied, the reasons for unmodified requests, the total cost, and the
            estimated cost without the drop-in.
        """
        with self._lock:
            return "\n".join(self._format_lines())

    def _format_lines(self) -> list[str]:
        lines = [f"Answered requests: {self.request_count:,}. Mended: {self.optimized_count:,}."]
        lines += [
            f"  {count:,} {_OPTIMIZATION_DESCRIPTIONS.get(optimization, optimization)}"
            for optimization, count in self.optimizations.most_common()
        ]
        if self.retried_count:
            lines.append(f"  {self.retried_count:,} had to be sent again")
        for reason, count in self.passthrough_reasons.most_common():
            lines.append(f"  {count:,} passed unchanged: {reason}")
        if self.request_count > self.unpriced_count:
            saving = self.unmodified_cost - self.cost
            outcome = f"a saving of {format_cost(saving)}" if saving >= 0 else f"a loss of {format_cost(-saving)}"
            lines.append(
                f"They cost {format_cost(self.cost)} at list prices, by the vendor's usage. "
                f"Unmended, they would have cost an estimated {format_cost(self.unmodified_cost)}: {outcome}."
            )
        if self.unpriced_count:
            lines.append(f"No cost is known for {self.unpriced_count:,} of them, for lack of a price or of usage.")
        if self.unanswered_count:
            lines.append(f"Requests that got no response, at an unknown cost: {self.unanswered_count:,}.")
        for location, count in self.internal_errors.most_common():
            lines.append(f"Internal errors ({location}): {count:,}.")
        return lines
