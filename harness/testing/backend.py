"""The interface between the conformance checks and a stub of a vendor's API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from harness.model.content import JSON
from harness.model.usage import Usage
from harness.simulator import Reply, Simulator


@dataclass(frozen=True)
class Seen:
    """A request to which the backend responded successfully.

    Attributes:
        body: The JSON request body.
        usage: The disjoint token counts that the backend reported in the response.
    """

    body: JSON
    usage: Usage


class Backend(Protocol):
    """A stub of a vendor's API. It should reject every request that the vendor rejects."""

    @property
    def connection(self) -> Mapping[str, Any]:
        """The keyword arguments that connect a `Session` to this backend."""

    @property
    def seen(self) -> Sequence[Seen]:
        """Every request that received a successful response, in order."""

    def script(self, *replies: Reply) -> object:
        """Queue the replies to the next requests.

        Args:
            *replies: The replies. The checks use the fields `text`, `calls` (including their ids) and `stop="length"`.
        """


class SimulatedBackend:
    """Adapts a `Simulator` to the `Backend` protocol."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    @property
    def connection(self) -> Mapping[str, Any]:
        """The keyword arguments that connect a `Session` to the simulator."""
        return self._simulator.connection

    @property
    def seen(self) -> list[Seen]:
        """Every request that received a 200, in order."""
        seen = []
        for exchange in self._simulator.exchanges:
            if exchange.status == 200:
                billed = exchange.usage
                usage = Usage(billed.input, billed.cache_read, billed.cache_write, billed.output)
                seen.append(Seen(exchange.prompt.body, usage))
        return seen

    def script(self, *replies: Reply) -> None:
        """Queue `replies` on the simulator."""
        self._simulator.script(*replies)
