"""Plans one request: passes the client's tools to the strategy, and converts its move into a prompt snapshot."""

from dataclasses import replace

from harness.dropin import splice_builder
from harness.dropin.cache_policy import CachePolicy
from harness.dropin.caching import hash_json
from harness.dropin.comparison import RequestComparison
from harness.dropin.endpoints import STRATEGY, ModelEndpoint
from harness.dropin.late_system import place_late_system
from harness.dropin.request_plan import EnforcementLevel, RequestPlan
from harness.dropin.state import PromptSnapshot, RequestPatch, StaticPrefixRecord, StepRecord
from harness.planning import planner
from harness.planning.context import build_planning_context
from harness.planning.layout import build_prefix_layout
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.prompt_tools import PromptToolState
from harness.planning.strategies import Situation
from harness.planning.tool_choice import can_force_appended_tools

SUSPENSION_REASON = "rewrites were raising this application's bill"

_PASSTHROUGH = RequestPlan(PromptSnapshot(), Move(), False, False, None, None, is_passthrough=True)


class RequestPlanner:
    """Plans the attempts of the request in `comparison` at time `now`.

    `static_prefix` is the record of earlier requests with the same tools and stable system text. If `is_losing` is
    true, rewriting is suspended and only existing cache entries are used. If `may_be_continued` is true, a later
    request may inherit this one's history from the vendor without the drop-in, so nothing is inserted into it.
    """

    def __init__(
        self,
        endpoint: ModelEndpoint,
        comparison: RequestComparison,
        static_prefix: StaticPrefixRecord | None,
        now: float,
        *,
        is_losing: bool,
        may_be_continued: bool,
    ) -> None:
        request, previous = comparison.request, comparison.match.previous
        self.comparison = comparison
        self.system = comparison.system
        self.is_losing = is_losing
        self._may_be_continued = may_be_continued
        self.reasoning_was_rejected = False
        """Whether the vendor has rejected the history's reasoning as bound to a different prompt."""
        self.endpoint = endpoint
        self.request = request
        self.previous = previous
        self.static_prefix = static_prefix
        self.now = now
        self.previous_step = previous.step if previous else StepRecord()
        self.previous_prompt = previous.prompt if previous and previous.prompt else PromptSnapshot()
        self.ratios = comparison.ratios
        self.cache = CachePolicy(endpoint, comparison, self.previous_step, static_prefix, now)

    def plan_request(self, enforcement: EnforcementLevel) -> RequestPlan:
        """Return the plan of an attempt that removes tools by no weaker mechanism than `enforcement`."""
        request = self.request
        if self.cache.continues_unmodified_history and not self.reasoning_was_rejected:
            return replace(_PASSTHROUGH, passthrough_reason=SUSPENSION_REASON if self.is_losing else None)
        if not self._can_discard_calls or self._may_be_continued or self.previous_step.notice_was_ignored:
            enforcement = min(enforcement, EnforcementLevel.VENDOR)
        context = self._build_context(enforcement)
        move = self._choose_move(context, enforcement)

        ttl = self.cache.choose_ttl(move, is_losing=self.is_losing)
        expects_continuation = self.cache.expects_continuation(ttl)
        is_shared = expects_continuation or self.cache.is_static_prefix_recent or bool(request.all_breakpoints)
        if self._has_unverified_reasoning and request.has_client_tool_changes:
            return replace(_PASSTHROUGH, passthrough_reason="reasoning may be bound to the client's own tool changes")
        if not self.is_losing or self.cache.continues_cached_history(move):
            return self._build_plan(
                move, context, enforcement, ttl, expects_continuation=expects_continuation, is_shared=is_shared
            )

        is_cache_readable = not self.previous_step.missed_cache
        is_static_prefix_cached = is_cache_readable and self.cache.is_static_prefix_cached
        has_bound_reasoning = not self.endpoint.caps.reasoning_survives and any(item.bound for item in request.items)
        if is_static_prefix_cached or has_bound_reasoning:  # Invalid reasoning must still be dropped.
            plan = self._build_plan(
                move, context, enforcement, ttl, expects_continuation=False, is_shared=is_static_prefix_cached
            )
        else:
            plan = replace(_PASSTHROUGH, static_prefix=StaticPrefixRecord(self.now, list(request.offered)))
        needs_breakpoint = request.head.needs_markers and not self.cache.has_history_breakpoint
        return replace(
            plan,
            withholds_write=expects_continuation and is_cache_readable and needs_breakpoint,
            passthrough_reason=SUSPENSION_REASON,
        )

    def _build_plan(
        self,
        move: Move,
        context: Situation,
        enforcement: EnforcementLevel,
        ttl: int | None,
        *,
        expects_continuation: bool,
        is_shared: bool,
    ) -> RequestPlan:
        static_prefix, request = None, self.request
        if move.rewrites:
            # The loader tool adds tokens, which only later requests that read the cache can recover.
            needs_loader = move.loader and is_shared and enforcement > EnforcementLevel.REWRITE
            move = replace(self._trim_tool_list(move, context, loader=needs_loader), effort=None)
            prompt = self._build_rewritten_prompt(move, context)
            static_prefix = StaticPrefixRecord(
                self.now, [name for name in move.declare or () if name in request.offered]
            )
        elif move.strategy:
            prompt = self._build_appended_prompt(move, context)
            order = self.static_prefix.tool_order if self.static_prefix else list(request.offered)
            static_prefix = StaticPrefixRecord(self.now, order)
        else:
            prompt = self.previous_prompt
        prompt = self._record_effort(prompt, move)
        plan = RequestPlan(prompt, move, expects_continuation, is_shared, ttl, static_prefix)
        prompt = place_late_system(plan, self.comparison, self.previous_prompt.patch)
        if self._may_be_continued and prompt.patch.splices:  # They are notices, and the allow-list enforces them.
            prompt = replace(prompt, patch=replace(prompt.patch, splices=()))
        reminders = self.previous.reminders if self.previous and not self._is_prefix_changed else []
        return replace(plan, prompt=prompt, reminders=reminders)

    # Choosing the move

    def _build_context(self, enforcement: EnforcementLevel) -> Situation:
        request, prompt_tools = self.request, self.previous_prompt.prompt_tools
        return build_planning_context(
            caps=self._get_usable_capabilities(),
            prompt_tools=prompt_tools,
            known={**prompt_tools.visible, **request.offered},
            offered=request.offered,
            cache=self.previous_step.cache,
            counters=self.previous_step,
            ratios=self.ratios,
            now=self.now,
            mid_loop=request.mid_loop,
            notice_was_ignored=enforcement < EnforcementLevel.NOTICE,
            can_append=self.endpoint.codec.can_append,
        )

    def _get_usable_capabilities(self) -> Capabilities:
        caps, disabled_features = self.endpoint.caps, list(self.request.unusable_features)
        if self.request.hosted_tools:  # An allow-list cannot name every type of hosted tool.
            disabled_features.append("mask")
        # A later request may continue from a stored one, and only an allow-list can then withhold what was added.
        if self._forces_top_level_tool or (self.request.head.is_stored and not caps.mask_added):
            disabled_features += ["native", "reveal"]
        if self._may_be_continued:
            disabled_features += ["native", "reveal", "effort_updates"]
        if not (self._can_discard_calls or caps.deferral):  # The model would see the loader, and could call it.
            disabled_features.append("reveal")
        return caps.without(disabled_features) if disabled_features else caps

    @property
    def _can_discard_calls(self) -> bool:
        """Whether a call to an unlisted tool can be discarded. A stored response would differ from a filtered one."""
        request, stream_filter = self.request, self.endpoint.splicer.stream_filter
        if not request.head.stream:
            return True
        if stream_filter is None or request.head.is_stored:
            return False
        return stream_filter.supports_hosted_tools or not request.hosted_tools

    @property
    def _forces_top_level_tool(self) -> bool:
        """Whether the client forces a tool call, on a model that can force only the tools in the top-level list."""
        is_forced = self.request.head.choice in ("required", "named")
        return is_forced and not can_force_appended_tools(self.endpoint.caps, needs_allow_list=False)

    def _choose_move(self, context: Situation, enforcement: EnforcementLevel) -> Move:
        reason = self._find_rewrite_reason(context, enforcement)
        if not reason and not self.request.input_range:
            return Move()
        move = planner.choose_move(STRATEGY, context, rewrite_reason=reason)
        if move.rewrites or not self._can_append_effort(context.caps):
            return move
        return replace(move, strategy=move.strategy or STRATEGY.name, effort=self.request.head.effort)

    def _can_append_effort(self, caps: Capabilities) -> bool:
        """Return whether the effort has changed, and an item after the newest input can convey that."""
        request = self.request
        is_changed = request.head.effort not in (None, self.previous_prompt.patch.effort)
        is_allowed = caps.effort_updates and (caps.effort_mid_loop or not request.mid_loop)
        return is_changed and is_allowed and bool(request.input_range)

    def _find_rewrite_reason(self, context: Situation, enforcement: EnforcementLevel) -> str:
        request, caps, prompt_tools = self.request, context.caps, context.prompt_tools
        if reason := self._find_invalidation_reason():
            return reason
        if self.reasoning_was_rejected:
            return "the vendor rejected the reasoning"
        patch = self.previous_prompt.patch
        if (
            "effort" in patch.used_features
            and request.head.effort != patch.effort
            and not self._can_append_effort(caps)
        ):
            return "the effort changed, and an earlier item would override it"
        if enforcement == EnforcementLevel.REWRITE:
            return "the model called a tool that the client does not list"
        if self.previous_prompt.layout.loaded_tools and (self._forces_top_level_tool or not self._can_discard_calls):
            return "the model could call the loader"
        if self._forces_top_level_tool and (
            prompt_tools.unused_bytes or prompt_tools.offered.keys() != prompt_tools.declared.loaded.keys()
        ):
            return "a call can be forced only to a tool in the list"
        if not request.input_range and (
            context.changed or (prompt_tools.soft_removed and enforcement < EnforcementLevel.NOTICE)
        ):
            return "the request ends in a reply, after which nothing can be appended"
        if not self.previous_step.was_cached and (caps.deferral or context.changed):
            return "nothing is in the cache yet"
        return ""

    def _find_invalidation_reason(self) -> str:
        patch = self.previous_prompt.patch
        if self.previous is None or self.previous.prompt is None:
            return "the conversation is new"
        if patch.hosted_digest != hash_json(self.request.hosted_tools):
            return "a hosted tool changed"
        layout = self.previous_prompt.layout
        if layout.has_outdated_quirks(self.endpoint.caps.quirks, layout.quirks):
            return "the server's version or chat template changed"
        if self._is_prefix_changed:
            return "the system prompt changed"
        if patch.splices and self._may_be_continued:
            return "the vendor would store the appended tool changes"
        if patch.splices and any(self.previous.changed_tail) and not self.endpoint.caps.mid_loop:
            return "an appended tool change may have lost the user message that must follow it"
        if not self.endpoint.caps.reasoning_survives and any(item.bound for item in self.previous.unseen_replies):
            return "some reasoning was made under an unknown prompt"
        return ""

    def _trim_tool_list(self, move: Move, context: Situation, *, loader: bool) -> Move:
        """Return the rewrite `move` without predeclared tools, unless removed tools have returned before."""
        offered, declare = self.request.offered, move.declare or ()
        if self.cache.has_unmodified_entry:
            return replace(move, declare=tuple(offered), loader=False, defer=(), mask=False)
        keeps_removed_tools = (
            self._has_returning_tools() and self.request.input_range and not context.notice_was_ignored
        )
        if keeps_removed_tools and len(declare) > len(offered):
            return replace(move, loader=loader, defer=())

        # Use the order in which these tools were first declared, since that order may be cached.
        order, previously_declared = tuple(offered), self.previous_prompt.prompt_tools.declared.loaded
        if offered.keys() == previously_declared.keys() and not self._has_unverified_reasoning:
            order = tuple(previously_declared)
        elif self.static_prefix and not self._has_unverified_reasoning:
            order = tuple(self.static_prefix.tool_order)
        return replace(move, declare=order, loader=loader and bool(order), defer=(), mask=False)

    def _has_returning_tools(self) -> bool:
        patch = self.previous_prompt.patch
        added_names = self.request.offered.keys() - self.previous_prompt.prompt_tools.offered.keys()
        return patch.has_returning_tools or not patch.ever_offered.isdisjoint(added_names)

    @property
    def _is_prefix_changed(self) -> bool:
        return self.previous_step.prefix_digest != self.system.prefix_digest

    # Building the prompt

    def _build_appended_prompt(self, move: Move, context: Situation) -> PromptSnapshot:
        prompt_tools, change = context.prompt_tools.apply_move(move, context.known, context.offered)
        prompt = PromptSnapshot(
            prompt_tools, self.previous_prompt.layout, self._track_offered_tools(self.previous_prompt.patch)
        )
        return splice_builder.apply_tool_change(prompt, move, change, self.endpoint, context.caps, self.request)

    def _build_rewritten_prompt(self, move: Move, context: Situation) -> PromptSnapshot:
        """Return the prompt with a new tool list. The earlier splices are discarded with the previous list."""
        request, caps = self.request, context.caps
        prompt_tools, change = PromptToolState(reoffered=context.prompt_tools.reoffered).apply_move(
            move, context.known, context.offered
        )
        layout = build_prefix_layout(move, context.known, caps)
        assert layout is not None
        patch = RequestPatch(
            hosted_indexes=request.tool_list.hosted_indexes,
            hosted_digest=hash_json(request.hosted_tools),
        )
        prompt = PromptSnapshot(prompt_tools, layout, self._track_offered_tools(patch))
        prompt = replace(
            prompt, patch=replace(prompt.patch, valid_reasoning_index=self._find_valid_reasoning_index(prompt))
        )
        return splice_builder.apply_tool_change(prompt, move, change, self.endpoint, caps, request)

    def _track_offered_tools(self, patch: RequestPatch) -> RequestPatch:
        ever_offered = self.previous_prompt.patch.ever_offered.union(self.request.offered)
        return replace(patch, ever_offered=ever_offered, has_returning_tools=self._has_returning_tools())

    def _record_effort(self, prompt: PromptSnapshot, move: Move) -> PromptSnapshot:
        patch, effort = prompt.patch, self.request.head.effort
        if patch.effort == effort:
            return prompt
        top_level_effort = patch.top_level_effort if move.effort else effort
        return replace(prompt, patch=replace(patch, effort=effort, top_level_effort=top_level_effort))

    @property
    def _has_unverified_reasoning(self) -> bool:
        """Whether the history has reasoning that was generated under an unknown prompt, possibly the client's own."""
        if self.endpoint.caps.reasoning_survives or self.reasoning_was_rejected:
            return False
        items = self.previous.unseen_replies if self.previous and self.previous.prompt else self.request.items
        return any(item.bound or item.signature for item in items)

    def _find_valid_reasoning_index(self, prompt: PromptSnapshot) -> int:
        """Return the index of the first item whose reasoning is not known to be invalid under `prompt`.

        Reasoning is bound to all content that the model could see, which excludes deferred tools.
        """
        previous_prompt, previous = self.previous_prompt, self.previous
        if self.reasoning_was_rejected:
            return self.request.input_range.start
        if self.endpoint.caps.reasoning_survives or previous is None:
            return 0
        if self._is_prefix_changed and previous.is_verified:
            return previous.unseen_index
        if previous.prompt is None:
            has_other_tools = previous.step.offered_digest != self.request.offered_digest
            return previous.unseen_index if previous.is_verified and has_other_tools else 0
        tools, previous_tools = prompt.prompt_tools.declared.loaded, previous_prompt.prompt_tools.declared.loaded
        is_visible_content_unchanged = (
            list(tools.items()) == list(previous_tools.items())
            and prompt.layout.loaded_tools == previous_prompt.layout.loaded_tools
            and not previous_prompt.patch.splices
            and prompt.patch.hosted_digest == previous_prompt.patch.hosted_digest
        )
        return previous_prompt.patch.valid_reasoning_index if is_visible_content_unchanged else previous.unseen_index
