"""Drives the engine through its commands, without a session or server, and exposes the request that a codec gets."""

from dataclasses import replace
from decimal import Decimal

from harness.engine import commands, gate, message_conversion, request_planning, response_processing
from harness.engine.engine import Engine
from harness.engine.events import OfferAction, OfferChanged, ToolsDefined
from harness.engine.target import ModelTarget
from harness.model.messages import Call, Definition, Input, Receipt, Reply
from harness.model.settings import Settings
from harness.model.usage import Usage
from harness.planning.models.capabilities import Capabilities
from harness.planning.pricing.prices import ModelPrices, TokenRates
from harness.planning.strategies import BUILT_IN_STRATEGIES
from harness.providers.codec import Codec

NOTICE_CAPS = Capabilities(prefix_cache=True, cache_min=1000, cache_ttl=300, bytes_per_token=2)
NATIVE_CAPS = replace(NOTICE_CAPS, native=True, native_removal=True, inline=True)
MASK_CAPS = replace(NOTICE_CAPS, mask=True, mask_keeps_cache=True)
REVEAL_CAPS = replace(NOTICE_CAPS, reveal=True)
PRICES = ModelPrices((TokenRates(*map(Decimal, (4, 1, 5, 8, 20))),))
STRATEGIES = {strategy.name: strategy for strategy in BUILT_IN_STRATEGIES}


class PassthroughCodec(Codec):
    """A codec whose wire items are the library's own objects. An error's `code` names the rejected feature."""

    def render_tools(self, tools):
        return [tool.wire for tool in (*tools.loaded, *tools.deferred)]

    def render_input(self, input):
        return [input]

    def render_reply(self, reply):
        return [reply]

    def request(self, request):
        return request

    def parse(self, response):
        return response["reply"], response["receipt"]

    def unfit(self, tool):
        return "it is unsupported" if tool.description == "unsupported" else None

    def refused(self, error):
        return (error.code,) if error.code else ()


class EngineDriver:
    """A conversation in which the tools `a` and `b` are offered, and `c` is withheld."""

    def __init__(self, caps=NOTICE_CAPS, **settings):
        self.engine = Engine.from_settings(Settings("any", "model", "direct", **settings))
        self.set_target(caps)
        self.define_tools(*(Definition(name, name) for name in "abc"))
        self.change_offers(OfferAction.OFFER, "a", "b")

    @property
    def state(self):
        return self.engine.state

    @property
    def history(self):
        return self.state.history

    @property
    def move(self):
        return self.history.pending_request.plan.move

    def set_target(self, caps, issuer="any"):
        strategy = STRATEGIES[self.state.settings.strategy]
        self.engine.set_target(
            ModelTarget(issuer, caps, strategy, lambda quirks: PassthroughCodec(), lambda tier: PRICES)
        )

    def record_events(self, *events):
        for event in events:
            self.engine.record_event(event)

    def update_settings(self, **settings):
        self.record_events(replace(self.state.settings, **settings))

    def define_tools(self, *tools, **instructions):
        self.record_events(ToolsDefined(tools, instructions))

    def change_offers(self, action, *names, **fields):
        self.record_events(OfferChanged(action, names, **fields))

    def add_prompt(self, *parts):
        commands.start_turn(self.engine, parts)

    def plan_request(self, prompt=None, *, now=0, unavailable_tools=()):
        if prompt:
            self.add_prompt(prompt)
        return request_planning.plan_request(self.engine, now, servers={}, unavailable_tools=unavailable_tools)

    def receive_reply(self, text="", *, calls=(), receipt=None, **reply_fields):
        """Process a reply. A string in `calls` is both the name and the id of a call."""
        calls = tuple(Call(call, call) if isinstance(call, str) else call for call in calls)
        receipt = receipt or Receipt(Usage())
        return response_processing.process_response(
            self.engine, Reply(text, calls, **reply_fields), receipt, simulated=False
        )

    def run_exchange(self, prompt, text="", *, now=0, **reply_fields):
        self.plan_request(prompt, now=now)
        return self.receive_reply(text, **reply_fields)

    def finish_call(self, call_id, *content):
        commands.finish_call(self.engine, self.history.batch.calls[call_id], content or (f"{call_id} done",))

    def find_rejection(self, call_id):
        return gate.find_rejection_message(gate.resolve_call(self.history.batch.calls[call_id], self.state), self.state)

    def get_result_statuses(self):
        return {call_id: result.status for call_id, result in self.history.batch.results.items()}

    def list_message_texts(self):
        return [message.text for message in message_conversion.list_messages(self.state)]


def format_items(request):
    """Format each item of `request` as a string: an input's results and content, or a reply's text and call ids."""
    return [_format_item(item) for item in request.items]


def _format_item(item):
    if isinstance(item, Input):
        return " | ".join([*(f"{result.call.id}={result.text}" for result in item.results), *map(str, item.content)])
    return item.text + "".join(f"<{call.id}>" for call in item.calls)


def build_receipt(cache_read_tokens, input_tokens=10, **fields):
    return Receipt(Usage(input_tokens, cache_read_tokens, 0, 1), **fields)


def create_warm_driver(caps=NOTICE_CAPS, **settings):
    """Return a driver whose first request has read 2,000 tokens from the cache."""
    driver = EngineDriver(caps, **settings)
    driver.run_exchange("One.", "1", receipt=build_receipt(2000))
    return driver


def create_driver_with_calls(*calls, stop="end", **settings):
    """Return a driver whose last reply made `calls`."""
    driver = EngineDriver(**settings)
    driver.run_exchange("Go.", calls=calls, stop=stop)
    return driver
