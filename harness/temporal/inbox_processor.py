"""Applies a conversation's inbox commands to its session, each exactly once."""

import asyncio
import contextlib
import logging

from harness.model.errors import HarnessError, JournalError
from harness.runtime.loop.structured_output import OutputSchema
from harness.runtime.session.step_session import StepSession
from harness.stores.inbox import Inbox
from harness.stores.sql_journal import SqlJournal
from harness.temporal.commands import CommandResponse, InboxCommand, SerializedError, from_json, to_json

log = logging.getLogger("harness")


class InboxProcessor:
    """Processes `inbox` for the session of one activity.

    Attributes:
        run_commands: Each "run" command that waits for the run to finish, by number. A prompt that arrives during a
            run joins that run.
        is_cancel_pending: Whether a "cancel" command waits for the run to finish. The commands after it stay
            unprocessed until then, so that it does not cancel a later run.
    """

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._journal: SqlJournal | None = None
        self.run_commands: dict[int, InboxCommand] = {}
        self.is_cancel_pending = False
        self._last_seen_number = 0

    def process_commands(self, session: StepSession) -> None:
        """Apply the unprocessed commands to `session`, and respond to all except "run" commands.

        This also runs just before each tool call, so that no call starts after its retraction was enqueued.
        """
        runner = session.step_runner
        with runner.journal_lock:
            # A sub-agent's call can start after the session has closed, when `runner.journal` is None.
            journal = self._journal or runner.journal
            assert isinstance(journal, SqlJournal)
            self._journal = journal
            for number, body in self._inbox.get_unprocessed_commands(journal.last_applied_command).items():
                self._last_seen_number = number
                if number in self.run_commands:
                    continue
                try:
                    command = from_json(InboxCommand, body)
                    if command.action == "cancel" and self.run_commands:
                        self.is_cancel_pending = True
                        session.cancel()
                        return
                    _apply_command_once(session, journal, number, command, is_running=bool(self.run_commands))
                except JournalError:
                    raise
                except Exception as error:
                    self._inbox.complete_command(number, to_json(CommandResponse(error=serialize_error(error))))
                    continue
                if command.action == "run":
                    self.run_commands[number] = command
                else:
                    self._inbox.complete_command(number, to_json(CommandResponse()))

    def list_run_ids(self) -> list[str]:
        """Return the ids of `run_commands`. The first one identifies the run."""
        return [command.id for command in self.run_commands.values()]

    def has_new_cancel_command(self) -> bool:
        """Return whether a "cancel" command has arrived since the last check. This applies no command."""
        for number, body in self._inbox.get_pending_commands(after=self._last_seen_number).items():
            self._last_seen_number = number
            with contextlib.suppress(ValueError):  # `process_commands` reports an invalid command.
                if from_json(InboxCommand, body).action == "cancel":
                    return True
        return False

    def build_output_schema(self) -> OutputSchema | None:
        """Return the schema of the last "run" command that has one."""
        schemas = (command.build_output_schema() for command in reversed(self.run_commands.values()))
        return next(filter(None, schemas), None)

    async def complete_run_commands(self, response: CommandResponse) -> None:
        """Store `response` for each "run" command. The first one identifies the run, so it is completed last."""
        for number in reversed(self.run_commands):
            await asyncio.to_thread(self._inbox.complete_command, number, to_json(response))
        self.run_commands.clear()
        self.is_cancel_pending = False


def _apply_command_once(
    session: StepSession, journal: SqlJournal, number: int, command: InboxCommand, *, is_running: bool
) -> None:
    """Apply `command`. Its `number` is stored in the same row as its events, so a crash cannot lose or repeat it."""
    previous_number = journal.last_applied_command
    if number <= previous_number:
        return
    runner = session.step_runner
    journal.last_applied_command, event_count = number, runner.event_count
    try:
        command.apply_to_session(session, number, is_running=is_running)
    except BaseException as error:
        # Some changes stay in effect when their write fails, and a later write stores them.
        if not (isinstance(error, JournalError) and runner.event_count > event_count):
            journal.last_applied_command = previous_number
        raise


def serialize_error(error: Exception) -> SerializedError:
    """Serialize `error` for a client. A non-library error is only logged, as its message may contain secrets."""
    if not isinstance(error, HarnessError):
        log.error("A conversation's step failed.", exc_info=error)
        error = HarnessError(f"The worker raised {type(error).__name__}. Its log has the traceback.")
    return SerializedError.from_exception(error)
