"""LiteLLM in a loop of one's own: `completion()`, or the vendor's own format where tuning needs it."""

import json

import litellm

from .event_loop import consume_events, run_coroutine
from .loops import run_turn
from .wire import BETAS, KEY, MAX_TOKENS, build_allow_list, build_claude_options, build_definition, build_gpt_system

litellm.telemetry = False
litellm.suppress_debug_info = True


def configure_connection(job) -> dict:
    """Set the caching, which is global, and return the arguments that reach the model."""
    litellm.enable_anthropic_prompt_caching = bool(job.ttl)
    litellm.anthropic_prompt_caching_ttl = job.ttl
    return {"model": f"{job.api.removesuffix('-chat')}/{job.model}", "base_url": job.url, "api_key": KEY}


def _needs_native_format(job) -> bool:
    if job.api == "gemini" or job.technique == "fixed":
        return False
    if job.technique == "portable":
        # The simulator refuses what `completion()` sends GPT: a reasoning item with its id, then a call without one.
        return job.api == "openai"
    return True


async def _stream_message(**options) -> dict:
    """Assemble a streamed reply, since LiteLLM's Messages call streams raw bytes."""
    stream = await litellm.anthropic.messages.acreate(stream=True, **options)
    blocks, arguments_by_index = [], {}
    for line in b"".join([chunk async for chunk in stream]).splitlines():
        event = json.loads(line.removeprefix(b"data:")) if line.startswith(b"data:") else {}
        if "content_block" in event:
            blocks.append(event["content_block"])
        elif event.get("type") == "content_block_delta":
            index, delta = event["index"], event["delta"]
            if "partial_json" in delta:
                arguments_by_index[index] = arguments_by_index.get(index, "") + delta["partial_json"]
            else:
                field = delta["type"].removesuffix("_delta")
                blocks[index][field] = blocks[index].get(field, "") + delta[field]
    for index, arguments in arguments_by_index.items():
        blocks[index]["input"] = json.loads(arguments)
    return {"content": blocks}


async def _stream_response(**options):
    completed_event = await consume_events(await litellm.aresponses(stream=True, **options))
    return completed_event.response


async def _stream_completion(**options):
    # Without the usage, LiteLLM would count the history's tokens itself.
    stream = await litellm.acompletion(stream=True, stream_options={"include_usage": True}, **options)
    return litellm.stream_chunk_builder([chunk async for chunk in stream])


# The function for each format and interface. LiteLLM has no blocking Messages call.
_SENDERS = {
    "anthropic": {
        "blocking": litellm.anthropic.messages.acreate,
        "async": litellm.anthropic.messages.acreate,
        "streamed": _stream_message,
    },
    "openai": {"blocking": litellm.responses, "async": litellm.aresponses, "streamed": _stream_response},
    "openai-chat": {"blocking": litellm.completion, "async": litellm.acompletion, "streamed": _stream_completion},
}


class Client:
    def __init__(self, job, script) -> None:
        self.job, self.script, self.connection = job, script, configure_connection(job)
        self.connection["api_base"] = self.connection.pop("base_url")
        native = _needs_native_format(job)
        self.format = job.api if native else "openai-chat"
        if job.api == "openai" and not native:
            self.connection["model"] = f"openai/responses/{job.model}"
        self.tools = {tool["name"]: build_definition(self.format, tool) for tool in job.tools}

    def send_request(self, history: list) -> dict:
        job, step = self.job, self.script.step
        tools = [self.tools[name] for name in step.declare]
        tools += [{**self.tools[name], "defer_loading": True} for name in step.defer]
        options, allowed = {**self.connection, "tools": tools}, build_allow_list(job.api, step.allow)
        send = _SENDERS[self.format][job.interface]
        if self.format == "anthropic":
            if job.technique in BETAS:
                options["extra_headers"] = {"anthropic-beta": BETAS[job.technique][0]}
            return run_coroutine(send(messages=history, **build_claude_options(job), **options))
        if self.format == "openai":
            reply = send(
                input=[{"role": "developer", "content": build_gpt_system(job)}, *history], **allowed, **options
            )
        else:
            if allowed:
                options["extra_body"] = allowed
            messages = [{"role": "system", "content": job.system}, *history]
            reply = send(messages=messages, max_tokens=MAX_TOKENS, **options)
        if job.interface != "blocking":
            reply = run_coroutine(reply)
        return reply.model_dump(exclude_none=True)

    def run(self, prompt: str, history: list) -> list:
        return run_turn(self.format, self.send_request, self.script, prompt, history)
