"""The plan that a strategy returns for one request."""

from dataclasses import dataclass, field

from harness.model.storage_keys import stored_as


@dataclass(frozen=True, slots=True)
class Move:
    """The plan for conveying the offered tools in one request. Tools are identified by name.

    `Move()` changes nothing. The library adds a notice for any part of a tool change that the move does not convey.

    Attributes:
        strategy: The strategy name that `explain()` reports. Required if the offered tools changed.
        why: The reason that `explain()` reports.
        declare: A new top-level tool list, or None to keep the current one. A new list rewrites the prompt prefix and
            invalidates the cache; every other field appends to the prompt.
        loader: With `declare`, also declare the loader tool, whose results can load other tools.
        dispatcher: With `declare`, also declare the dispatcher tool, through which described tools are called.
        condense: With `declare`, reduce the history to the user's messages and the final answers.
        defer: The tools to send as deferred definitions, which are not visible to the model.
        add: The tools to add with the vendor's native addition item.
        remove: The tools to remove with the vendor's native removal item.
        reveal: The tools to add in the result of a synthetic call to the loader tool.
        describe: The tools to describe in text, for calls through the dispatcher tool.
        mask: Whether this and later requests carry an allow-list of the offered tools.
        hold: Whether to postpone all changes to a later request.
        effort: A new reasoning effort, or None to keep the current one.
    """

    strategy: str = field(default="", metadata=stored_as("strategy"))
    why: str = field(default="", metadata=stored_as("why"))
    declare: tuple[str, ...] | None = field(default=None, metadata=stored_as("declare"))
    loader: bool = field(default=False, metadata=stored_as("loader"))
    dispatcher: bool = field(default=False, metadata=stored_as("dispatcher"))
    condense: bool = field(default=False, metadata=stored_as("condense"))
    defer: tuple[str, ...] = field(default=(), metadata=stored_as("defer"))
    add: tuple[str, ...] = field(default=(), metadata=stored_as("add"))
    remove: tuple[str, ...] = field(default=(), metadata=stored_as("remove"))
    reveal: tuple[str, ...] = field(default=(), metadata=stored_as("reveal"))
    describe: tuple[str, ...] = field(default=(), metadata=stored_as("describe"))
    mask: bool = field(default=False, metadata=stored_as("mask"))
    hold: bool = field(default=False, metadata=stored_as("hold"))
    effort: str | None = field(default=None, metadata=stored_as("effort"))

    @property
    def rewrites(self) -> bool:
        """Whether the move rewrites the prompt prefix by declaring a new tool list."""
        return self.declare is not None
