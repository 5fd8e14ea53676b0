"""A restart ends the phases of the process that exited, but not those that another process opened."""

from harness.engine.events import OfferAction, OfferChanged
from harness.engine.offers import RECOVERY_PHASE, OfferState

DURABLE_PHASE = RECOVERY_PHASE - 1


def create_offers(*phases):
    offers = OfferState()
    offers.apply_event(OfferChanged(OfferAction.OFFER, ("read", "write")))
    for phase_id, names in phases:
        offers.apply_event(OfferChanged(OfferAction.ENTER_PHASE, names, phase=phase_id))
    return offers


def test_a_durable_phase_needs_no_recovery():
    assert create_offers((DURABLE_PHASE, ("read", "deploy"))).recover_phases() == []


def test_recovery_inside_a_durable_phase_offers_nothing_beyond_it():
    offers = create_offers((DURABLE_PHASE, ("read",)), (1, ("read", "write")))
    for event in offers.recover_phases():
        offers.apply_event(event)
    assert [scope.phase for scope in offers.scopes] == [None, DURABLE_PHASE, RECOVERY_PHASE]
    assert offers.scopes[-1].names == {"read"}
