"""The built-in strategies for conveying tool changes to a model."""

from harness.planning.strategies.append import AppendStrategy
from harness.planning.strategies.auto import AutoStrategy
from harness.planning.strategies.base import CacheCosts, Situation, Strategy
from harness.planning.strategies.dispatch import DispatchStrategy
from harness.planning.strategies.resend import ResendStrategy, ScopeStrategy

BUILT_IN_STRATEGIES: tuple[Strategy, ...] = (
    AutoStrategy(),
    AppendStrategy("native", uses={"native", "reveal", "mask"}),
    AppendStrategy("reveal", uses={"reveal"}),
    AppendStrategy("mask", uses={"mask"}),
    AppendStrategy("notice"),
    ResendStrategy(),
    ScopeStrategy(),
    DispatchStrategy(),
)

__all__ = ["BUILT_IN_STRATEGIES", "CacheCosts", "Situation", "Strategy"]
