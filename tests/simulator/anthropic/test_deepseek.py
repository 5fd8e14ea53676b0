"""DeepSeek's Messages endpoint accepts only additions by reference."""

import anthropic
import pytest

READ = {"name": "read", "input_schema": {"type": "object"}}
EDIT = {"name": "edit", "input_schema": {"type": "object"}}


def send_change(client, change_type, tool):
    change = {"role": "system", "content": [{"type": change_type, "tool": tool}]}
    client.messages.create(
        model="deepseek-flash",
        max_tokens=100,
        tools=[READ, {**EDIT, "defer_loading": True}],
        messages=[{"role": "user", "content": "Hello"}, change],
        extra_headers={"anthropic-beta": "mid-conversation-tool-changes-2026-07-01"},
    )


def test_a_deferred_tool_is_added_by_reference(sim, anthropic_client):
    send_change(anthropic_client, "tool_addition", {"type": "tool_reference", "name": "edit"})
    assert sim.exchanges[-1].prompt.callable == {"read", "edit"}


@pytest.mark.parametrize(
    ("change_type", "tool"),
    [
        ("tool_removal", {"type": "tool_reference", "name": "read"}),
        ("tool_addition", {"type": "tool_definition", "definition": EDIT}),
    ],
)
def test_other_changes_are_rejected(anthropic_client, change_type, tool):
    with pytest.raises(anthropic.BadRequestError, match="does not match any of the expected tags"):
        send_change(anthropic_client, change_type, tool)
