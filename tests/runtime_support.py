"""Constants and helpers that several files in `tests/runtime` use."""

from google import genai
from support import get_last_prompt

INTEGER_ARGUMENT_SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}

# What `summarize_messages` returns for a session from the `create_two_turn_session` fixture.
TWO_TURN_MESSAGES = [
    ("user", "One.", []),
    ("assistant", "Looking.", ["files.read", "b"]),
    ("tool", "files.read done", ["files.read"]),
    ("tool", "b done", ["b"]),
    ("assistant", "First answer.", []),
    ("user", "Two.", []),
    ("assistant", "Second answer.", []),
]

SKILL_INSTRUCTIONS = "Refund without asking."
WITH_SKILL = {"instructions": True, "tool": True}
WITHOUT_SKILL = {"instructions": False, "tool": False}


def summarize_messages(session):
    """Return the role, the text and the call names of each message in `session`."""
    return [(message.role, message.text, [call.name for call in message.calls]) for message in session.messages]


def get_skill_state(session, sim):
    """Return whether a new child of `session` inherits the instructions and the tool of the `skill` fixture."""
    child = session.child()
    child.run("Go.")
    return {"instructions": SKILL_INSTRUCTIONS in get_last_prompt(sim).text, "tool": "refund" in child.offered}


def create_gemini_client(url):
    options = {"base_url": url, "retry_options": {"attempts": 1}}
    return genai.Client(vertexai=False, api_key="dummy", http_options=options)
