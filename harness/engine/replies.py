"""Parses and normalizes server responses, so that they are safe to price, store and resend."""

import json
import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import count

from harness.engine.offers import OfferState
from harness.engine.state import ConversationState
from harness.model.content import JSON, replace_surrogates
from harness.model.errors import ReplyError
from harness.model.messages import Call, Citation, Receipt, Reply, alias
from harness.model.usage import UNKNOWN_USAGE, Usage
from harness.providers.codec import Codec

_encode_strict_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def parse_response(codec: Codec, response: JSON) -> tuple[Reply, Receipt]:
    """Parse `response` with `codec`, and sanitize its token counts. Raises `ReplyError` if it is malformed."""
    try:
        reply, receipt = codec.parse(response)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        vendor_error = response.get("error") if isinstance(response, dict) else None
        raise ReplyError(f"the response is not a reply: {vendor_error or repr(error)}"[:500]) from None
    return reply, _sanitize_receipt(receipt)


def read_receipt(codec: Codec, response: JSON | None) -> Receipt:
    """Return the usage in a `response` that `parse_response` rejected. Its counts are None if it reports none."""
    try:
        return _sanitize_receipt(codec.read_receipt(response)) if response else Receipt()
    except (LookupError, TypeError, AttributeError, ValueError):
        return Receipt()


def is_empty(reply: Reply) -> bool:
    """Return whether `reply` has no text, tool calls or media."""
    return not (reply.text.strip() or reply.calls or reply.media)


def _sanitize_receipt(receipt: Receipt) -> Receipt:
    """Convert the counts in `receipt` to integers. If any is negative or not integral, the usage is unknown."""
    usage = receipt.usage
    counts = (usage.input, usage.cache_read, usage.cache_write, usage.output)
    extras = (receipt.long_writes, receipt.searches, receipt.dropped, receipt.context)
    if all(value is None or (type(value) is int and value >= 0) for value in (*counts, *extras)):
        return receipt
    if not all(value is None or _is_valid_count(value) for value in (*counts, *extras)):
        return Receipt(UNKNOWN_USAGE, tier=receipt.tier, miss=receipt.miss)
    return replace(
        receipt,
        usage=Usage(*map(_to_optional_int, counts)),
        long_writes=int(receipt.long_writes),
        searches=int(receipt.searches),
        dropped=int(receipt.dropped),
        context=_to_optional_int(receipt.context),
    )


def _is_valid_count(number: object) -> bool:
    return isinstance(number, int | float) and 0 <= number < math.inf and number == int(number)


def _to_optional_int(number: float | None) -> int | None:
    return None if number is None else int(number)


def normalize_reply(reply: Reply, state: ConversationState, codec: Codec, issuer: str) -> Reply:
    """Return `reply` in a form that the vendor accepts when it is resent.

    Vendors reject an empty reply, an invalid tool name, a missing or duplicate call id, and non-strict JSON. If `codec`
    cannot repair the raw `items`, they are dropped, and the reply is rendered from its normalized text and calls.
    """
    history = state.history
    calls = normalize_calls(reply.calls, history.call_ids, state.offers)
    is_partial = reply.stop == "pause" or history.is_paused
    is_blank = is_empty(reply) and not is_partial

    items = reply.items
    if is_blank or not _is_strict_json(items):
        items = None
    elif items is not None and calls != reply.calls:
        same_arguments = all(new.arguments == old.arguments for new, old in zip(calls, reply.calls, strict=True))
        items = codec.with_calls(items, calls) if same_arguments else None
    return Reply(
        text="" if is_blank else replace_surrogates(reply.text),
        calls=tuple(_restore_argument_names(call, state.offers, codec) for call in calls),
        items=items,
        stop=reply.stop,
        detail=replace_surrogates(str(reply.detail)),
        reasoned=reply.reasoned and items is not None,
        id=replace_surrogates(str(reply.id)),
        token=str(reply.token),
        issuer=issuer,
        citations=tuple(map(_sanitize_citation, reply.citations)),
        media=reply.media,
    )


def normalize_calls(calls: Sequence[Call], ids_in_use: set[str], offers: OfferState) -> tuple[Call, ...]:
    """Return `calls` with unique ids outside `ids_in_use`, valid names and strict JSON arguments."""
    ids = [replace_surrogates(call.id) for call in calls]
    unclaimed_ids = set(ids) - ids_in_use - {""}
    if len(unclaimed_ids) < len(ids):
        # The first call with a usable id keeps it, since the deltas of its arguments have already been streamed.
        generated_ids = _generate_call_ids(len(ids_in_use), ids_in_use | unclaimed_ids)
        for index, call_id in enumerate(ids):
            ids[index] = call_id if call_id in unclaimed_ids else next(generated_ids)
            unclaimed_ids.discard(call_id)
    return tuple(_normalize_call(call, call_id, offers) for call, call_id in zip(calls, ids, strict=True))


def _generate_call_ids(batch_number: int, in_use: Container[str]) -> Iterator[str]:
    candidates = (f"call_{batch_number}_{number}" for number in count())
    return (call_id for call_id in candidates if call_id not in in_use)


def _normalize_call(call: Call, call_id: str, offers: OfferState) -> Call:
    name = call.name
    if alias(name) != name:
        name = offers.known[name].wire if name in offers.known else alias(name, taken=True)
    if not _is_strict_json([call.arguments, call.problem]):
        return Call(call_id, name, problem="they hold a broken character, or a number that is too large")
    return Call(call_id, name, call.arguments, call.problem)


def _restore_argument_names(call: Call, offers: OfferState, codec: Codec) -> Call:
    """Return `call` with the argument names of the tool's original schema, undoing the codec's renaming."""
    name = offers.names_by_wire_name.get(call.name)
    if name is None or not call.arguments:
        return call
    arguments = codec.arguments(offers.known[name], call.arguments)
    return call if arguments is call.arguments else replace(call, arguments=arguments)


def _sanitize_citation(citation: Citation) -> Citation:
    return Citation(*(replace_surrogates(str(text)) for text in (citation.url, citation.title, citation.text)))


def _is_strict_json(data: object) -> bool:
    try:
        _encode_strict_json(data).encode()
    except (ValueError, TypeError):
        return False
    return True
