"""Authorizes tool calls. Every call is checked here immediately before it starts, under every strategy.

The messages in this module are sent to the model as tool results, so changing one changes behaviour.
"""

from harness.engine.events import CallStage
from harness.engine.state import ConversationState
from harness.model.content import copy_json
from harness.model.messages import DISPATCHER_TOOL, Call, Definition

NOT_STARTED_MESSAGE = "This call was never started, because the run stopped first. It had no effect."
INTERRUPTED_MESSAGE = "This call was interrupted while it ran, so its effect is unknown. Check before you repeat it."
RESULT_MISSING_MESSAGE = (
    "The result of this call is no longer in the conversation. Check its effect before you repeat it."
)
DENIED_MESSAGE = "This call was not run: approval was refused."
MAX_NAMED_TOOLS = 40


def resolve_call(call: Call, state: ConversationState, *, edited: bool = True) -> Call:
    """Return a deep copy of `call` under the application's tool name, unwrapped if it is a dispatcher call.

    If `edited` is true, arguments from a hook or an approver replace the model's.
    """
    name = state.offers.resolve_tool_name(call)
    if edited and (edit := state.history.batch.edits.get(call.id)):
        return Call(call.id, name, copy_json(edit.arguments))
    if call.name == DISPATCHER_TOOL.wire and not call.problem:
        if not isinstance(call.arguments.get("name"), str):
            return Call(call.id, call.name, problem='they must be {"name": ..., "arguments": {...}}')
        call = Call.parse(call.id, name, call.arguments.get("arguments"))
    return Call(call.id, name, copy_json(call.arguments), call.problem)


def find_rejection_message(call: Call, state: ConversationState) -> str | None:
    """Return the message that tells the model why the resolved `call` is rejected, or None if it is authorized.

    The caller must still validate the arguments against the tool's schema, which can be slow.
    """
    last_reply = state.history.last_reply
    if last_reply and last_reply.stop == "refusal":
        return format_rejection("the reply was declined")
    if last_reply and last_reply.stop != "end":
        return format_rejection("the reply was cut off. Make a shorter call")
    if state.settings.tool_choice == "none":
        return format_rejection("no tool may be called in this conversation")
    if call.problem and call.name == DISPATCHER_TOOL.wire:
        return format_argument_error(call.problem)

    sent_definition = state.history.batch.offered_at_request.get(call.name)
    offered_definition = _find_offered_definition(call, state)
    if sent_definition is None or offered_definition is None or offered_definition.hosted:
        # Withheld, retracted and unknown tools get the same message, so that it does not disclose which tools exist.
        return format_rejection(
            f"the tool {call.name[:100]!r} was not available. Available now: {_format_available_tools(state)}"
        )
    if sent_definition is not offered_definition and sent_definition != offered_definition:
        return format_rejection("the tool was redefined in the meantime. Read its new definition, then call it again")
    if call.problem:
        return format_argument_error(call.problem)
    return None


def format_argument_error(error_message: str) -> str:
    """Return the tool result for a call whose arguments are invalid."""
    return format_rejection(f"its arguments are wrong: {error_message}")


def format_rejection(reason: str) -> str:
    """Return the tool result for a call that is rejected because of `reason`."""
    return f"This call was not run: {reason}."


def _find_offered_definition(call: Call, state: ConversationState) -> Definition | None:
    offers, batch = state.offers, state.history.batch
    if call.name in offers.current:
        return offers.current[call.name]
    is_retained = call.name in batch.retained_tools and batch.get_stage(call.id) != CallStage.NEW
    if is_retained and call.name not in offers.unavailable:
        return offers.known[call.name]
    return None


def _format_available_tools(state: ConversationState) -> str:
    names = [tool.wire for tool in state.offers.current.values() if not tool.hosted]
    if not names:
        return "no tools"
    listed = ", ".join(names[:MAX_NAMED_TOOLS])
    if len(names) > MAX_NAMED_TOOLS:
        return f"{listed} and {len(names) - MAX_NAMED_TOOLS} more"
    return listed
