"""Operations that truncate or replace the history: fork, compaction, rewind, import and condensing."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

from harness.engine.call_batch import CallBatch
from harness.engine.events import HistoryCompacted, HistoryImported, PromptTemplates, UserMessageAdded
from harness.engine.history import History, HistoryExchange, MessageLog
from harness.model.content import Part
from harness.model.messages import Call, Input, Message, Reply, ToolResult
from harness.planning.injected_text import InjectedText


def fork_history(history: History, templates: PromptTemplates) -> None:
    """Replace an unfinished last reply with a final one, so that the fork's prompt extends the last request."""
    history.pending_request = None
    if not (history.batch.open_calls or history.is_paused):
        return
    message_log = history.message_log
    message_log.pop_messages(len(message_log) - 1)
    message_log.first_live_index = len(message_log)
    history.exchanges[-1] = replace(
        history.exchanges[-1], reply=Reply(templates.fork_reply), message_count=len(message_log)
    )
    history.batch = CallBatch()


def apply_compaction(history: History, event: HistoryCompacted, templates: PromptTemplates) -> None:
    """Replace the older exchanges with `event.summary`. Their persistent instructions are sent again."""
    summary = f"{templates.summary_heading}\n{event.summary}"
    boundary = max(len(history.exchanges) - event.kept_exchange_count, 0)
    summarised, kept = history.exchanges[:boundary], history.exchanges[boundary:]
    if kept:
        history.exchanges = _prepend_summary(summary, _collect_instructions(summarised), kept)
        history.batch.offered_at_request = {}
    else:
        history.outbox.instructions[:0] = _collect_instructions(summarised)
        _replace_all_exchanges(history, summary, event, templates)
    history.message_log.first_live_index = len(history.message_log)
    history.call_ids = {call.id for exchange in history.exchanges for call in exchange.reply.calls}
    history.prefix = replace(history.prefix, start_index=0, skill_instructions={})
    history.invalidate_prefix("compaction", templates)


def _prepend_summary(summary: str, instructions: list[str], kept: list[HistoryExchange]) -> list[HistoryExchange]:
    """Return `kept` with `summary` in place of the first exchange's results, whose calls were summarized."""
    # Skill instructions are removed here, because the next request resends the active ones.
    first, *rest = (
        replace(exchange, injected=replace(exchange.injected, skill_instructions=()), prefix=None) for exchange in kept
    )
    # Older instructions come first, so that newer ones take precedence.
    injected = replace(first.injected, instructions=(*instructions, *first.injected.instructions), summary="")
    return [replace(first, input=Input(content=(summary, *first.input.content)), injected=injected), *rest]


def _replace_all_exchanges(history: History, summary: str, event: HistoryCompacted, templates: PromptTemplates) -> None:
    outbox = history.outbox
    history.message_log.messages += history.batch.build_result_messages()
    history.batch = CallBatch()
    history.message_log.add_user_messages(outbox.messages[: event.covered_message_count])
    del outbox.messages[: event.covered_message_count]
    if event.continues_turn:
        history.exchanges = []
        outbox.summary, outbox.continuation_prompt = summary, templates.continuation_prompt
    else:
        history.exchanges = [HistoryExchange(Input(content=(summary,)), Reply(templates.summary_reply))]
        outbox.summary = outbox.continuation_prompt = ""


def apply_rewind(history: History, index: int, templates: PromptTemplates) -> None:
    """Truncate the history to `index` messages. `index` must be at least `message_log.first_live_index`."""
    message_log, outbox = history.message_log, history.outbox
    kept = [exchange for exchange in history.exchanges if exchange.message_count <= index]
    removed = history.exchanges[len(kept) :]
    results = removed[0].input.results if removed else history.batch.get_ordered_results()

    # The messages between the last kept reply and `index` become pending input again.
    committed_count = max(kept[-1].message_count if kept else 0, message_log.first_live_index)
    later_messages = [*message_log.pop_messages(committed_count), *history.list_pending_messages()]
    pending = later_messages[: index - committed_count]
    if removed or len(pending) < len(results):  # Otherwise the batch is kept, with its pending approvals.
        calls = kept[-1].reply.calls if kept and kept[-1].reply.stop != "pause" else ()
        history.batch = _build_batch(calls, results, pending)
    outbox.messages = [UserMessageAdded.from_message(message) for message in pending if message.role == "user"]
    outbox.instructions[:0] = _collect_instructions(removed)
    outbox.rejection = None
    history.exchanges, history.pending_request = kept, None

    if removed:
        _restore_prefix(history, removed, templates)


def _build_batch(calls: Sequence[Call], results: Sequence[ToolResult], messages: Sequence[Message]) -> CallBatch:
    """Build a batch of `calls` with one of `results` for each of `messages`, which hold the untruncated text."""
    batch = CallBatch({call.id: call for call in calls})
    for result, message in zip(results, messages, strict=False):
        batch.results[result.call.id] = replace(result, message_id=message.id, created_at=message.created_at)
        if message.content != result.content:
            batch.full_texts[result.call.id] = message.text
    return batch


def _restore_prefix(history: History, removed: Sequence[HistoryExchange], templates: PromptTemplates) -> None:
    """Restore the prefix of the last kept exchange, and invalidate it if a rewrite has happened since."""
    kept = history.exchanges
    kept_prefix = kept[-1].prefix if kept else None
    is_cached = kept_prefix is not None and len(kept) > history.prefix.start_index and not history.needs_rewrite
    history.prefix = kept_prefix or replace(history.prefix, start_index=0, skill_instructions={}, prompt_tokens=0)
    if kept and not kept_prefix:
        # A compaction kept the notice of a retraction, and the rewind may have removed the notice that ended it.
        tools, notices = history.prefix.prompt_tools, " ".join(exchange.injected.notice for exchange in removed)
        names = {name for name, tool in tools.offered.items() if f"`{tool.wire}`" in notices}
        tools = replace(tools, announced_unavailable=tools.announced_unavailable | names)
        history.prefix = replace(history.prefix, prompt_tools=tools)
    if not is_cached:
        history.invalidate_prefix("a rewind to before the last rewrite", templates)


def replace_history(history: History, event: HistoryImported, templates: PromptTemplates) -> None:
    """Replace the history with `event.messages`. Those after the last reply become pending input."""
    history.outbox.instructions[:0] = _collect_instructions(history.exchanges)
    messages, sent_messages = event.messages, list(event.messages)
    for index, content in event.truncated_results:
        sent_messages[index] = replace(messages[index], content=content)
    history.exchanges = build_exchanges(sent_messages, templates)
    committed_count = history.exchanges[-1].message_count if history.exchanges else 0
    history.message_log = MessageLog(list(messages[:committed_count]))
    history.call_ids = {call.id for message in messages for call in message.calls}

    pending_messages = messages[committed_count:]
    results = build_input(sent_messages[committed_count:]).results
    history.batch = _build_batch([result.call for result in results], results, pending_messages)
    history.outbox.messages = [
        UserMessageAdded.from_message(message) for message in pending_messages if message.role == "user"
    ]
    history.outbox.summary = history.outbox.continuation_prompt = ""
    history.prefix = replace(history.prefix, start_index=0, skill_instructions={})
    history.invalidate_prefix("the history was replaced", templates)


def build_exchanges(messages: Sequence[Message], templates: PromptTemplates) -> list[HistoryExchange]:
    """Group `messages` into alternating inputs and replies, ignoring any after the last reply."""
    exchanges: list[HistoryExchange] = []
    since_last_reply: list[Message] = []
    for count, message in enumerate(messages, 1):
        if message.role != "assistant":
            since_last_reply.append(message)
            continue
        input = build_input(since_last_reply) if since_last_reply else Input(content=(templates.continuation_prompt,))
        reply = Reply(message.text, message.calls)
        exchanges.append(HistoryExchange(replace(input, position=len(exchanges)), reply, message_count=count))
        since_last_reply = []
    return exchanges


def build_input(messages: Sequence[Message]) -> Input:
    """Build an `Input` from the tool results and user messages in `messages`."""
    results = (
        ToolResult(message.calls[0], message.content, message.status) for message in messages if message.role == "tool"
    )
    content = (part for message in messages if message.role == "user" for part in message.content)
    return Input(tuple(results), tuple(content))


def _collect_instructions(exchanges: Iterable[HistoryExchange]) -> list[str]:
    return [text for exchange in exchanges for text in exchange.injected.instructions]


def condense_history(
    exchanges: list[HistoryExchange], pending_input: Input, injected: InjectedText, templates: PromptTemplates
) -> tuple[list[HistoryExchange], Input, InjectedText]:
    """Reduce the history to user messages, instructions and each turn's final reply.

    Returns:
        The condensed exchanges, the next input, and its injected text, which includes the unfinished turn's tool calls
            and results as untrusted text.
    """
    kept: list[HistoryExchange] = []
    turn = _CondensedTurn()
    for exchange in exchanges:
        turn.add_input(exchange.input, exchange.injected)
        reply = exchange.reply
        if reply.calls and reply.text:
            turn.tool_history.append(json.dumps({"you said": reply.text}))
        if not reply.calls and reply.stop != "pause":
            question = Input(content=tuple(turn.content) or (templates.continuation_prompt,))
            answer = Reply(reply.text or templates.empty_reply)
            kept.append(HistoryExchange(question, answer, InjectedText(tuple(turn.instructions))))
            turn = _CondensedTurn()
    turn.add_input(pending_input, injected)

    data = ""
    if turn.tool_history:
        heading = templates.tool_history_heading
        data = "\n".join([heading, *(text.removeprefix(heading).strip() for text in turn.tool_history)])
    media = (part for result in pending_input.results for part in result.content if not isinstance(part, str))
    input = Input(content=(*turn.content, *media), position=len(kept))
    return kept, input, InjectedText(tuple(turn.instructions), injected.reminders, untrusted_text=data)


class _CondensedTurn:
    """Accumulates the content between a user message and its final reply, for `condense_history`."""

    def __init__(self) -> None:
        self.content: list[Part] = []
        self.instructions: list[str] = []
        self.tool_history: list[str] = []

    def add_input(self, input: Input, injected: InjectedText) -> None:
        self.content += input.content
        self.instructions += injected.instructions
        if injected.unprivileged_text:
            self.tool_history.append(injected.unprivileged_text)
        self.tool_history += map(format_result_as_json, input.results)


def format_result_as_json(result: ToolResult) -> str:
    """Return `result` and its call as one line of JSON, for a prompt that cannot include them as a tool call."""
    call = result.call
    return json.dumps({"tool": call.name, "arguments": call.arguments, "status": result.status, "result": result.text})
