"""A supervisor hands each turn to a Sonnet 5 child, whose tools never change and so keep its cache warm."""

from typing import Literal

from pydantic import BaseModel

from harness import Session
from harness.testing import Call, Simulator


class Route(BaseModel):
    desk: Literal["billing", "shipping"]


def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


def track(order: int) -> str:
    """Find a parcel."""
    return "In Lyon."


with Simulator() as sim, Session("claude-sonnet-5", tools=[refund, track], offered=[], **sim.connection) as supervisor:
    sim.script('{"desk": "shipping"}', Call("track", {"order": 7}), "It is in Lyon.")
    sim.script('{"desk": "billing"}', Call("refund", {"order": 7}), "It is refunded.")
    desks = {
        "billing": supervisor.child(offered=[refund], system="You handle billing."),
        "shipping": supervisor.child(offered=[track], system="You handle shipping."),
    }
    for message in ("Where is order 7?", "Refund order 7."):
        desk = supervisor.run(f"Which desk should answer this? {message}", output=Route).output.desk
        print(f"{desk}: {desks[desk].run(message)}")
    print(len(supervisor.requests), "requests on the supervisor's bill")

# Prints:
# shipping: It is in Lyon.
# billing: It is refunded.
# 6 requests on the supervisor's bill
