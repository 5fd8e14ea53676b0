"""Sessions share the tool of a module-level function, and retain no other function."""

import gc
import weakref

from harness import Conversation
from harness.tools.tool import convert_to_tool

MODEL = "claude-opus-5"


def get_order(number: int) -> str:
    """Look up an order."""
    return str(number)


def test_a_module_level_function_is_converted_once():
    assert convert_to_tool(get_order) is convert_to_tool(get_order)


def test_a_new_docstring_reaches_the_next_session(monkeypatch):
    Conversation(MODEL, tools=[get_order])
    monkeypatch.setattr(get_order, "__doc__", "Look up a return.")
    conversation = Conversation(MODEL, tools=[get_order])
    conversation.user("Hello.")
    assert conversation.request()["tools"][0]["description"] == "Look up a return."


def test_a_closure_is_released_with_its_session():
    def serve_request():
        def get_order(number: int) -> str:
            return str(number)

        Conversation(MODEL, tools=[get_order])
        return weakref.ref(get_order)

    reference = serve_request()
    gc.collect()
    assert reference() is None
