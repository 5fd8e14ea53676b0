"""The tools and plugins of `interfaces.py`."""

from harness import Context, Tool, current_session
from harness.plugin import hookimpl

SCHEMA = {"type": "object", "properties": {name: {"type": "string"} for name in "abc"}}
RESULT = "word " * 300


def return_result(**arguments):
    return RESULT


async def return_result_async(**arguments):
    return RESULT


def return_result_with_context(context: Context, **arguments):
    return RESULT


def toggle_tool(**arguments):
    session = current_session()
    if "t1" in session.offered:
        session.retract("t1")
    else:
        session.offer("t1")
    return RESULT


def add_user_message(**arguments):
    current_session().say("Carry on.")
    return RESULT


def create_tools(count, handler=return_result, **options):
    return [Tool(f"t{number}", f"Tool number {number}.", SCHEMA, handler, **options) for number in range(count)]


def create_functions(count):
    """Return plain functions, which are also attributes of this module."""

    def create_function(number):
        def function(a: str, b: str, c: str) -> str:
            """Return a text."""
            return RESULT

        function.__name__ = f"t{number}"
        globals()[function.__name__] = function
        return function

    return [create_function(number) for number in range(count)]


class CallHooks:
    @hookimpl
    def harness_before_call(self, call):
        call.arguments["a"] = "edited"

    @hookimpl
    def harness_after_call(self, outcome):
        outcome.content = outcome.text.upper()


class EditHook:
    @hookimpl
    def harness_edit_request(self, body):
        body["max_tokens"] = 1000
