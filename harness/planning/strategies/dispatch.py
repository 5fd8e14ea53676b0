"""The `dispatch` strategy."""

from typing_extensions import override

from harness.planning.move import Move
from harness.planning.strategies.base import Situation, Strategy


class DispatchStrategy(Strategy):
    """Describes added tools in text. The model calls them through one fixed dispatcher tool."""

    name = "dispatch"

    @override
    def start(self, context: Situation, reason: str) -> Move:
        return Move(self.name, reason, declare=tuple(context.offered), dispatcher=True)

    @override
    def step(self, context: Situation) -> Move:
        if not context.changed:
            return Move()
        changed = [
            *(context.known[name] for name in context.new),
            *(context.prompt_tools.offered[name] for name in context.gone),
        ]
        if any(tool.hosted for tool in changed):
            return self.start(context, "a hosted tool changed, which text cannot do")
        undescribed = tuple(
            name for name in context.new if context.prompt_tools.visible.get(name) != context.known[name]
        )
        return Move(self.name, "told in text", describe=undescribed)
