"""The chunks of a streamed reply."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ArgumentsDelta:
    """A chunk of the JSON text of a tool call's arguments, before they are validated.

    Attributes:
        call_id: The `id` of the `Call`.
        name: The tool's name. An `Assembler` gives the wire name.
        text: The JSON text that the chunk adds.
    """

    call_id: str
    name: str
    text: str
