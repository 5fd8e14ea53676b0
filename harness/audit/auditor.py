"""Aggregates a log's requests into a report. Those with a body are replayed, and the others analyzed by their usage."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal

from harness.audit import causes
from harness.audit.costs import ZERO_COST, TokenCost, has_usage
from harness.audit.grouping import ConversationGrouper, HistoryId
from harness.audit.logs import LoggedRequest, LogSkipReason, RequestLog
from harness.audit.logs.reader import SHAPE_ERRORS
from harness.audit.models import LoggedModel
from harness.audit.replay import LogReplayer, ReplayedRequest
from harness.audit.replay_analysis import ReplayAnalyzer
from harness.audit.report import AuditedRequest, AuditReport, CacheMiss
from harness.audit.usage_analysis import UsageAnalyzer
from harness.model.errors import ConfigError
from harness.planning.pricing.costs import compute_cost

MIN_UNEXPLAINED_COST_RATIO = Decimal("0.1")
"""The fraction of the input cost by which the log must exceed the simulation to be reported as a finding."""
MAX_USAGE_RATIO = 1.5
"""If a prompt's usage exceeds its logged text by more than this factor, the log has only part of the prompt."""


def build_report(log: RequestLog, requests: Iterable[LoggedRequest]) -> AuditReport:
    """Aggregate `requests`, which are those of `log` in chronological order. Malformed ones go to `log.skipped`."""
    auditor = _Auditor(log)
    for request in requests:
        auditor.add_request(request)
    return auditor.finish_report()


class _Auditor:
    """Accumulates totals and findings, one request at a time."""

    def __init__(self, log: RequestLog) -> None:
        self._log = log
        self._report = AuditReport()
        self._replayer = LogReplayer(log.start_time)
        self._replay_analyzer = ReplayAnalyzer(self._report)
        self._usage_analyzer = UsageAnalyzer()
        self._grouper = ConversationGrouper()
        self._models: dict[tuple[str, str, str], LoggedModel] = {}
        self._input_tokens = 0
        self._input_cost: Decimal | None = None
        self._ungrouped: list[tuple[HistoryId, AuditedRequest]] = []
        """The requests of request logs, whose conversations are known only at the end."""

    def add_request(self, request: LoggedRequest) -> None:
        """Add `request` to the totals, and attribute its cache misses."""
        model = replayed = None
        try:
            model = self._resolve_model(request)
            if not (request.program or request.skip_reason):
                replayed = self._replayer.replay_request(request)
        except ConfigError:
            raise
        except SHAPE_ERRORS:
            if request.skip_reason is None:
                self._log.record_skip(LogSkipReason.MALFORMED, request.location)
        if model is None:
            return
        if replayed:
            self._add_replayed(replayed, model)
        elif request.program:
            audited = self._audit_usage((request.conversation_id, request.agent_id), request, model)
            self._report.add_request(request.conversation_id, audited)
            self._report.counts.from_sessions += 1
            self._report.counts.from_simulator += request.is_simulated
        elif has_usage(request.receipt) or request.receipt.cost is not None:
            history = self._find_history(request, None)
            self._ungrouped.append((history, self._audit_usage(history, request, model)))
            self._report.counts.usage_only += 1

    def _resolve_model(self, request: LoggedRequest) -> LoggedModel:
        key = (request.api, request.host, request.model)
        model = self._models.get(key)
        if model is None:
            endpoint = self._replayer.resolve_endpoint(request)[0]
            model = self._models[key] = LoggedModel(request.model, request.api, endpoint)
            self._report.models.setdefault(request.model, model.candidate)
            if model.candidate.prices:
                self._report.price_sources.add(model.candidate.prices.source)
        return model

    def _find_history(self, request: LoggedRequest, tracked: HistoryId | None) -> HistoryId:
        return self._grouper.add_request(request, self._log.spans.find_root_conversation(request.span_id), tracked)

    def _audit_usage(self, history: HistoryId, request: LoggedRequest, model: LoggedModel) -> AuditedRequest:
        miss = None
        usage = request.receipt.usage
        if usage.prompt:
            reuse, miss = self._usage_analyzer.analyze_request(history, request, model)
            profile, candidate = self._report.profile, model.candidate
            if miss and request.changes == ("tools",) and miss.cause is causes.TOOL_CHANGES:
                shared = reuse.read_tokens + miss.amount.tokens
                appended = reuse._replace(shared_tokens=shared, max_shared_tokens=shared, is_extension=True)
                profile.add_request(candidate, appended, mode="append")
                profile.add_request(candidate, reuse, mode="notice")
                profile.add_request(candidate, reuse, mode="resend")
            else:
                profile.add_request(candidate, reuse)
        return AuditedRequest.from_request(request, usage, self._add_cost(request, model), [miss] if miss else ())

    def _add_replayed(self, replayed: ReplayedRequest, model: LoggedModel) -> None:
        request, analysis = replayed.request, self._replay_analyzer.analyze_request(replayed)
        costs, reuse_by_mode = analysis.costs, analysis.reuse
        tracked = ("history", analysis.history_number)
        history = self._find_history(request, tracked)
        self._grouper.add_prompt(tracked, request, replayed.prompt)
        if costs.has_usage:
            usage_reuse, _ = self._usage_analyzer.analyze_request(history, request, model)
            if costs.scale > MAX_USAGE_RATIO:
                reuse_by_mode = {None: usage_reuse}
        for mode, reuse in reuse_by_mode.items():
            self._report.profile.add_request(model.candidate, reuse, costs.has_usage, mode)
        usage = request.receipt.usage if costs.has_usage else replayed.as_sent.receipt.usage
        cost = self._add_cost(request, model, None if costs.has_usage else costs.paid)
        self._ungrouped.append((history, AuditedRequest.from_request(request, usage, cost, analysis.misses)))

    def _add_cost(
        self, request: LoggedRequest, model: LoggedModel, simulated: TokenCost | None = None
    ) -> Decimal | None:
        """Return the cost of `request`, and count its input. `simulated` is its input cost if the log has no usage."""
        receipt, counts = request.receipt, self._report.counts
        usage, prices = receipt.usage, model.get_prices(receipt.tier)
        cost = compute_cost(receipt, prices)
        total, input_cost = cost.total, cost.input
        if simulated:
            self._input_tokens += simulated.tokens
            input_cost = simulated.cost_usd
            total = input_cost if receipt.cost is None else total
        else:
            self._input_tokens += (usage.input or 0) + (usage.cache_write or 0)
            if total is None and input_cost is not None:
                counts.partly_priced += 1
                total = compute_cost(replace(receipt, unpriced=False, searches=0), prices).total
        if input_cost is not None:
            self._input_cost = input_cost + (self._input_cost or 0)
        if total is None:
            counts.unpriced[request.model] += 1
        counts.without_time += request.time is None
        return total

    def finish_report(self) -> AuditReport:
        """Add the requests of request logs to their conversations, and return the report."""
        report = self._report
        report.input_cost = TokenCost(self._input_tokens, self._input_cost)
        report.counts.untracked = self._replay_analyzer.tracker.untracked_count

        misses = [miss for _, audited in self._ungrouped for miss in audited.misses]
        gross_saving = sum((miss.amount for miss in misses if miss.is_saved_by_dropin), ZERO_COST)
        net_ratio = report.saving / gross_saving if report.saving.sort_key > ZERO_COST.sort_key else None
        excess = sum((miss.amount for miss in misses if miss.cause is causes.UNEXPLAINED), ZERO_COST)
        reports_excess = (
            excess.tokens >= causes.MIN_UNEXPLAINED_TOKENS
            and excess.sort_key > report.input_cost.scale_by(MIN_UNEXPLAINED_COST_RATIO).sort_key
        )
        for history, audited in self._ungrouped:
            net_misses = list(_iter_net_misses(audited.misses, net_ratio, reports_excess=reports_excess))
            report.add_request(self._grouper.conversations.find_root(history), audited._replace(misses=net_misses))
        return report


def _iter_net_misses(
    misses: Iterable[CacheMiss], net_ratio: Decimal | None, *, reports_excess: bool
) -> Iterator[CacheMiss]:
    """Scale the drop-in's gross savings by `net_ratio`, so that their sum is its net saving.

    The drop-in makes some requests more expensive, for example with a first cache write. `net_ratio` is None if that
    overhead cancels the entire saving.
    """
    for miss in misses:
        if not miss.is_saved_by_dropin:
            if reports_excess or miss.cause is not causes.UNEXPLAINED:
                yield miss
        elif net_ratio is None:
            yield miss._replace(is_saved_by_dropin=False)
        else:
            yield miss._replace(amount=miss.amount.scale_by(net_ratio))
