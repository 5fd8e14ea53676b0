"""The strategies that declare a new tool list at every change."""

from typing_extensions import override

from harness.planning.move import Move
from harness.planning.strategies.base import Situation, Strategy


class ResendStrategy(Strategy):
    """Declares exactly the offered tools."""

    name = "resend"

    @override
    def start(self, context: Situation, reason: str) -> Move:
        return Move(self.name, reason, declare=tuple(context.offered))


class ScopeStrategy(Strategy):
    """Like `ResendStrategy`, but also reduces the history to user messages and final answers at each change."""

    name = "scope"

    @override
    def start(self, context: Situation, reason: str) -> Move:
        return Move(self.name, reason, declare=tuple(context.offered), condense=context.changed)
