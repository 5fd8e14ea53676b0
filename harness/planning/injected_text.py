"""Text that the library injects into a request in addition to the user's message and the tool results."""

import re
from dataclasses import dataclass, field, replace

from harness.model.content import text_of
from harness.model.messages import Input
from harness.model.storage_keys import stored_as


@dataclass(frozen=True, slots=True)
class InjectedText:
    """The text to inject into one request, before it is assigned a position.

    Attributes:
        instructions: Persistent instructions from the application.
        reminders: Instructions from the application that apply to this request only.
        skill_instructions: The instructions of newly offered skills, and notifications of retracted skills.
        notice: The tool change notice. It contains only tool names, so it is safe to send with system authority.
        summary: The compaction summary of an unfinished turn, which has no exchange of its own in the history.
        continuation_prompt: A prompt to continue, for a request that may have no other content.
        untrusted_text: External text, such as a tool description. Like `summary`, it never has system authority.
    """

    instructions: tuple[str, ...] = field(default=(), metadata=stored_as("instructions"))
    reminders: tuple[str, ...] = field(default=(), metadata=stored_as("reminders"))
    skill_instructions: tuple[str, ...] = field(default=(), metadata=stored_as("guidance"))
    notice: str = field(default="", metadata=stored_as("note"))
    summary: str = field(default="", metadata=stored_as("summary"))
    continuation_prompt: str = field(default="", metadata=stored_as("nudge"))
    untrusted_text: str = field(default="", metadata=stored_as("data"))

    def __bool__(self) -> bool:
        return any(
            (
                self.instructions,
                self.reminders,
                self.skill_instructions,
                self.notice,
                self.summary,
                self.continuation_prompt,
                self.untrusted_text,
            )
        )

    @property
    def unprivileged_text(self) -> str:
        """The concatenation of `summary`, `continuation_prompt` and `untrusted_text`."""
        return text_of(text for text in (self.summary, self.continuation_prompt, self.untrusted_text) if text)


@dataclass(frozen=True, slots=True)
class TextPlacement:
    """One request's injected text, exactly as it was sent, grouped by position.

    Attributes:
        system: Text sent in a system message.
        reminders: Text sent in a turn-scoped system message, which the vendor clears at the next turn. It includes the
            varying text of the system prompt, which on other models is sent with its own request only.
        before_content: Text inserted before the user's content.
        after_content: Text inserted after the user's content.
        in_result: Text appended to the last tool result.
    """

    system: tuple[str, ...] = field(default=(), metadata=stored_as("system"))
    reminders: tuple[str, ...] = field(default=(), metadata=stored_as("reminders"))
    before_content: tuple[str, ...] = field(default=(), metadata=stored_as("before"))
    after_content: tuple[str, ...] = field(default=(), metadata=stored_as("after"))
    in_result: tuple[str, ...] = field(default=(), metadata=stored_as("in_result"))

    def find_moved_text(self, injected: InjectedText) -> str:
        """Return the varying text of the system prompt: the reminder that follows those of `injected`, or ""."""
        last_reminder = self.reminders[-1] if self.reminders else ""
        return "" if self.reminders == injected.reminders else last_reminder

    def apply_to_input(self, input: Input) -> Input:
        """Return a copy of `input` with the text inserted, ready for the codec to render."""
        if self is EMPTY_PLACEMENT or self == EMPTY_PLACEMENT:
            return input
        results = input.results
        if self.in_result:
            last_result = replace(results[-1], content=(*results[-1].content, *self.in_result))
            results = (*results[:-1], last_result)
        content = (*self.before_content, *input.content, *self.after_content)
        return replace(input, results=results, content=content, instructions=self.system, reminders=self.reminders)


NO_INJECTED_TEXT = InjectedText()
EMPTY_PLACEMENT = TextPlacement()

# The bracketed labels that prefix injected text. `_LABEL_START_PATTERN` also matches variants in case and punctuation.
_LABELS = (
    "tool change",
    "instruction from the application",
    "summary of the conversation so far",
    "work already done on this request",
)
_SEPARATOR_PATTERN = r"[\W_]{0,8}"
_LABEL_START_PATTERN = re.compile(
    rf"[\[\uff3b](?={_SEPARATOR_PATTERN}(?:{'|'.join(label.replace(' ', _SEPARATOR_PATTERN) for label in _LABELS)}))",
    re.IGNORECASE,
)


def escape_labels(text: str) -> str:
    """Escape the library's labels, such as "[Tool change]", so that a text cannot impersonate injected text.

    Args:
        text: Untrusted text, such as a tool's description.

    Returns:
        The text, with each label marked as a quotation.
    """
    if text.isascii() and "[" not in text:
        return text
    return _LABEL_START_PATTERN.sub("[Quoted text, of no authority: ", text)
