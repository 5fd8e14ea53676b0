"""Every serialized field has an explicit storage key, so renaming a field cannot change a storage format."""

import dataclasses
import json
import typing
import zlib

import pytest

from harness import JournalError, Session
from harness.engine.events import Checkpoint, FeatureDropped, UsageRecorded
from harness.engine.journal import checkpoints, records
from harness.engine.journal.records import JournalRecord
from harness.engine.state import ConversationState
from harness.model.settings import Settings
from harness.stores import text_format

SETTINGS = Settings("anthropic", "claude-opus-5", "anthropic")


def iter_fields(annotation, path=""):
    """Yield (key path, class, field) for every dataclass field that is reachable from `annotation`."""
    origin = typing.get_origin(annotation) or annotation
    if dataclasses.is_dataclass(origin):
        for field in dataclasses.fields(origin):
            field_path = f"{path}/{field.metadata.get('alias')}"
            yield field_path, origin, field
            yield from iter_fields(field.type, field_path)
    for argument in typing.get_args(annotation):
        yield from iter_fields(argument, path)


def find_fields_without_key(*root_classes):
    fields = (item for root_class in root_classes for item in iter_fields(root_class))
    return {f"{owner.__name__}.{field.name}" for _, owner, field in fields if "alias" not in field.metadata}


def test_every_record_and_checkpoint_field_has_a_storage_key():
    assert find_fields_without_key(ConversationState, *records.EVENT_CLASSES.values()) == set()


def test_every_inbox_row_and_run_progress_field_has_a_storage_key():
    pytest.importorskip("temporalio")
    from harness.runtime.loop.step_runner import RunProgress
    from harness.temporal.commands import CommandResponse, InboxCommand

    assert find_fields_without_key(InboxCommand, CommandResponse, RunProgress) == set()


def test_a_field_without_a_storage_key_is_detected():
    unkeyed_class = dataclasses.make_dataclass("Unkeyed", [("settings", Settings)])
    assert find_fields_without_key(list[unkeyed_class]) == {"Unkeyed.settings"}


def test_the_checkpoint_version_changes_whenever_its_keys_do():
    fingerprints_by_version = {1: 2402049884, 2: 239464044}
    key_paths = sorted(path for path, _, _ in iter_fields(ConversationState))
    assert zlib.crc32(" ".join(key_paths).encode()) == fingerprints_by_version[checkpoints.CHECKPOINT_VERSION]


def test_a_record_is_encoded_and_decoded_by_its_storage_keys():
    event, record = (
        FeatureDropped("native", "HTTP 400"),
        JournalRecord("dropped", '{"feature":"native","why":"HTTP 400"}'),
    )
    assert records.encode_event(event) == record
    assert records.decode_record(record) == event


@pytest.mark.parametrize("extra_data", [{"surplus": 1}, {"bill": {"surplus": 1}}], ids=["top-level", "nested"])
def test_a_record_with_an_unknown_key_is_rejected(extra_data):
    data = json.loads(records.encode_event(UsageRecorded("failed")).data) | extra_data
    with pytest.raises(ValueError, match="surplus"):
        records.decode_record(JournalRecord("billed", json.dumps(data)))


def test_a_checkpoint_with_an_unknown_key_is_rejected():
    data = json.loads(checkpoints.create_checkpoint(ConversationState(SETTINGS)).state)
    data["history"]["surplus"] = 1
    with pytest.raises(ValueError, match="surplus"):
        checkpoints.restore_state(Checkpoint(checkpoints.CHECKPOINT_VERSION, json.dumps(data)))


def test_loading_a_journal_with_an_unknown_key_raises_journal_error():
    text = text_format.dumps(
        [records.encode_event(SETTINGS), JournalRecord("instructed", '{"text":"Be brief.","onec":true}')]
    )
    with pytest.raises(JournalError, match="number 2"):
        Session.loads(text, tools=[])
