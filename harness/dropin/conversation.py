"""Loads everything that is known about a request's conversation and application, and saves what the request adds."""

from typing import TYPE_CHECKING

import msgspec

from harness.dropin import step_records
from harness.dropin.comparison import RequestComparison, identify_application
from harness.dropin.conversation_index import ConversationIndex
from harness.dropin.endpoints import ModelEndpoint
from harness.dropin.habits import SharedHabits
from harness.dropin.loss_tracker import LossTracker
from harness.dropin.reminders import Reminder
from harness.dropin.request_parser import ParsedRequest
from harness.dropin.request_plan import RequestPlan
from harness.dropin.request_planner import RequestPlanner
from harness.dropin.response_parser import UpstreamResponse
from harness.dropin.state import ClientHabits, PromptSnapshot, StepRecord
from harness.dropin.system_planner import SystemPlanner
from harness.planning.pricing.cost_model import PriceRatios

if TYPE_CHECKING:
    from harness.dropin.optimizer import RequestOptimizer


class TrackedConversation:
    """The conversation of `request`. `scope` is a hash of the credential, the host and the model."""

    def __init__(
        self, optimizer: "RequestOptimizer", endpoint: ModelEndpoint, scope: str, request: ParsedRequest
    ) -> None:
        state = optimizer.state
        self._endpoint = endpoint
        self._index = ConversationIndex(state, endpoint.splicer, scope, request)
        self._shared_habits = SharedHabits(state, scope)
        match = self._index.find_conversation()
        latest = match.latest
        ratios = PriceRatios.from_prices(endpoint.get_prices(), latest.cache.prompt_tokens if latest else 0)
        system_planner = SystemPlanner(request, latest, endpoint.caps, ratios, optimizer.move_system)
        system = system_planner.plan_system_prompt(state, self._shared_habits)

        self._application = identify_application(request, system)
        if latest:
            habits = latest.habits
        else:
            tails = self._shared_habits.find_transient_tails(self._application)
            habits = ClientHabits(layout=system.layout, transient_tails=tails)
        self._comparison = RequestComparison(request, match, system, habits, ratios)
        self._static_system_digest = system.prefix_digest + system.stable_digest
        self.loss_tracker = LossTracker.from_scope(state, scope, self._application)

    def create_planner(self, now: float, *, may_be_continued: bool) -> RequestPlanner:
        """Return the planner for the request, which is sent at time `now`. `RequestPlanner` explains the flag."""
        static_prefix = self._index.load_static_prefix(self._static_system_digest)
        is_losing = self.loss_tracker.is_losing()
        return RequestPlanner(
            self._endpoint, self._comparison, static_prefix, now, is_losing=is_losing, may_be_continued=may_be_continued
        )

    def save_request(
        self,
        planner: RequestPlanner,
        plan: RequestPlan,
        response: UpstreamResponse,
        optimizations: tuple[str, ...],
        *,
        notice_was_ignored: bool,
    ) -> None:
        """Store the records of the request, which was sent according to `plan` and received `response`."""
        step = step_records.build_step_record(
            planner, plan, response, optimizations, notice_was_ignored=notice_was_ignored
        )
        self._save_step(step, plan.prompt if step.prompt_key else None, step_records.list_reminders(planner, plan))
        if static_prefix := step_records.build_static_prefix_record(planner, plan, response):
            self._index.save_static_prefix(self._static_system_digest, static_prefix)

    def save_unplanned_request(
        self, planner: RequestPlanner, response: UpstreamResponse, *, was_rejected: bool
    ) -> None:
        """Store the record of a request without a plan. `was_rejected` disables rewriting for its conversation."""
        step = step_records.build_minimal_step(planner, response)
        is_disabled = was_rejected or planner.previous_step.is_optimization_disabled
        self._save_step(msgspec.structs.replace(step, is_optimization_disabled=is_disabled), None, [])

    def _save_step(self, step: StepRecord, prompt: PromptSnapshot | None, reminders: list[Reminder]) -> None:
        comparison = self._comparison
        self._index.save_step(step, prompt, reminders)
        self._shared_habits.update_habits(
            self._application, comparison.habits, step.habits, comparison.request.system_texts
        )
