"""Tracks whether rewriting lowers each application's cost, so that it can be suspended where it raises the cost.

An application is the stable text of a system prompt, ignoring digits, under one API key, host and model. Costs are in
uncached input tokens.
"""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from harness.dropin.caching import hash_json
from harness.dropin.state import OptimizerState

MAX_LOSS_RATIO = 0.01
"""The ratio of loss to unmodified cost above which rewriting is suspended. The documented limit is 2%."""
DECAY_FACTOR = 0.98
"""The factor applied to a balance at each request, so that a suspension ends once the loss is amortised."""
MAX_APPLICATIONS = 32


class RequestLoss(NamedTuple):
    """The cost that rewriting added to a request's `unmodified_cost`, and that suspended rewrites would have added."""

    unmodified_cost: float
    billed_loss: float
    withheld_loss: float


class LossBalance(msgspec.Struct, frozen=True, array_like=True):
    """Exponentially decayed sums of the unmodified cost and of the loss from rewriting. A saving is a negative loss."""

    unmodified_cost: float = 0
    loss: float = 0

    def add_request(self, request: RequestLoss) -> "LossBalance":
        """Return the balance after `request`. A withheld saving can cancel a loss, but accumulates no surplus."""
        loss = DECAY_FACTOR * self.loss + request.billed_loss
        loss = max(loss + request.withheld_loss, min(loss, -1))
        return LossBalance(DECAY_FACTOR * self.unmodified_cost + request.unmodified_cost, loss)

    @property
    def is_losing(self) -> bool:
        """Whether the loss exceeds MAX_LOSS_RATIO of the unmodified cost."""
        return self.loss > MAX_LOSS_RATIO * self.unmodified_cost


class ScopeBalances(msgspec.Struct):
    """The stored balances of one API key, host and model: their total, and one for each application."""

    total: LossBalance = LossBalance()
    applications: dict[str, LossBalance] = {}
    """Least recently used first."""


@dataclass(frozen=True)
class LossTracker:
    """Reads and updates the balance of one request's application. Concurrent updates can overwrite each other."""

    state: OptimizerState
    key: str
    application: str

    @classmethod
    def from_scope(cls, state: OptimizerState, scope: str, application: str) -> "LossTracker":
        """Return the tracker for `application` in `scope`."""
        return cls(state, hash_json([scope, "balances"]), application)

    def is_losing(self) -> bool:
        """Return whether to suspend rewriting for this application.

        Until it has a saving of its own, the scope's total also applies, because its system prompt may never repeat.
        """
        balances = self._load_balances()
        balance = balances.applications.get(self.application, LossBalance())
        return balance.is_losing or (balance.loss >= 0 and balances.total.is_losing)

    def add_request(self, request: RequestLoss) -> None:
        """Add `request` to the application's balance and to the scope's total."""
        balances = self._load_balances()
        balance = balances.applications.pop(self.application, LossBalance()).add_request(request)
        applications = dict([*balances.applications.items(), (self.application, balance)][-MAX_APPLICATIONS:])
        self.state.put_record(self.key, ScopeBalances(balances.total.add_request(request), applications))

    def _load_balances(self) -> ScopeBalances:
        return self.state.get_records([self.key], ScopeBalances).get(self.key) or ScopeBalances()
