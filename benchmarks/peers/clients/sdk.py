"""The bare typed SDKs. Each history holds dicts or the SDK's own objects, whichever that SDK sends faster.

Each API's function returns a `create(history)`, and the SDK's classes for the kinds of item that are kept as objects.
"""

from functools import partial

from .loops import run_turn
from .wire import KEY, build_claude_options, build_definition


def _connect_anthropic(job, tools: list[dict]):
    from anthropic import Anthropic

    sdk = Anthropic(base_url=job.url, api_key=KEY)
    create = partial(sdk.messages.create, model=job.model, tools=tools, **build_claude_options(job))
    return lambda history: create(messages=history), {}


def _connect_openai(job, tools: list[dict]):
    from openai import OpenAI
    from openai.types import chat, responses

    sdk, initial_items = OpenAI(base_url=job.url, api_key=KEY), [{"role": "developer", "content": job.system}]
    if job.api == "openai-chat":
        create = partial(sdk.chat.completions.create, model=job.model, tools=tools)
        return lambda history: create(messages=initial_items + history), {"assistant": chat.ChatCompletionMessage}
    create = partial(sdk.responses.create, model=job.model, tools=tools, store=False)
    types = {"reasoning": responses.ResponseReasoningItem, "function_call": responses.ResponseFunctionToolCall}
    return lambda history: create(input=initial_items + history), types


def _connect_gemini(job, tools: list[dict]):
    from google import genai
    from google.genai import interactions as own

    sdk = genai.Client(vertexai=False, api_key=KEY, http_options={"base_url": job.url})
    options = {"tools": [own.Function(**tool) for tool in tools], "system_instruction": job.system, "store": False}
    types = {
        "thought": own.ThoughtStep,
        "function_call": own.FunctionCallStep,
        "function_result": own.FunctionResultStep,
    }
    return lambda history: sdk.interactions.create(model=job.model, input=history, **options), types


class Client:
    def __init__(self, job, script) -> None:
        self.api, self.script = job.api, script
        connect = {"anthropic": _connect_anthropic, "gemini": _connect_gemini}.get(job.api, _connect_openai)
        self.create, self.types = connect(job, [build_definition(job.api, tool) for tool in job.tools])

    def send_request(self, history: list) -> dict:
        return self.create(history).model_dump(exclude_none=True)

    def convert_item(self, item: dict):
        kind = self.types.get(item.get("type") or item["role"], dict)
        return kind(**item)

    def run(self, prompt: str, history: list) -> list:
        return run_turn(self.api, self.send_request, self.script, prompt, history, self.convert_item)
