"""An agent as frameworks write it, on each official SDK: it sends its whole history and today's tools every time."""

import copy
import json

import anthropic
import openai
from google import genai

KEY = "dummy-key-of-one-user"
SYSTEM = "Follow the house style in everything that you write. " * 500  # Over every cache's minimum.


def build_tool_spec(name, version=0):
    """A tool whose schema the codecs would adapt, if they were to render it."""
    schema = {"type": "object", "properties": {"file.path": {"type": "string"}}}
    return {"name": name, "description": f"The {name} tool, version {version}.", "parameters": schema}


class Agent:
    """`run_step` sends one request and runs the calls in the reply. `options` go into every request."""

    def __init__(self, model, url, http_client=None, *, key=KEY, system=SYSTEM, **options):
        self.model, self.system, self.options = model, system, options
        self.history = []
        self.connect(url, http_client, key)

    def fork(self):
        branch = copy.copy(self)
        branch.history = copy.deepcopy(self.history)
        return branch

    def run_step(self, tools, prompt=None, *, stream=False):
        """Returns the names that the reply called. A request that fails leaves the history as it was."""
        tools = [build_tool_spec(tool) if isinstance(tool, str) else tool for tool in tools]
        history = [*self.history, self.build_user_message(prompt)] if prompt else self.history
        items, calls = self.send_request(history, tools, stream)
        self.history = [*history, *items, *self.build_results(calls)]
        return [name for _, name in calls]

    def build_user_message(self, text):
        return {"role": "user", "content": text}


class Claude(Agent):
    def connect(self, url, http_client, key=KEY):
        self.sdk = anthropic.Anthropic(base_url=url, api_key=key, http_client=http_client, max_retries=0)

    def send_request(self, history, tools, stream):
        request = {"model": self.model, "max_tokens": 1000, "system": self.system, "messages": history, **self.options}
        entries = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in tools
        ]
        if entries:
            request["tools"] = [*request.get("tools", ()), *entries]
        if stream:
            with self.sdk.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = self.sdk.messages.create(**request)
        content = [block.to_dict(exclude_none=True) for block in reply.content]
        calls = [(block["id"], block["name"]) for block in content if block["type"] == "tool_use"]
        return [{"role": "assistant", "content": content}], calls

    def build_results(self, calls):
        content = [{"type": "tool_result", "tool_use_id": id, "content": "Done."} for id, _ in calls]
        return [{"role": "user", "content": content}] if calls else []


class Responses(Agent):
    def connect(self, url, http_client, key=KEY):
        self.sdk = openai.OpenAI(base_url=f"{url}/v1", api_key=key, http_client=http_client, max_retries=0)

    def send_request(self, history, tools, stream):
        entries = [{"type": "function", "strict": False, **tool} for tool in tools]
        reply = self.sdk.responses.create(
            model=self.model, instructions=self.system, input=history, tools=entries, stream=stream, **self.options
        )
        if stream:
            reply = list(reply)[-1].response
        items = [item.to_dict() for item in reply.output]
        return items, [(item["call_id"], item["name"]) for item in items if item["type"] == "function_call"]

    def build_results(self, calls):
        return [{"type": "function_call_output", "call_id": id, "output": "Done."} for id, _ in calls]


class Chat(Responses):
    def send_request(self, history, tools, stream):
        request = {"model": self.model, "messages": [{"role": "system", "content": self.system}, *history]}
        if tools:
            request["tools"] = [{"type": "function", "function": tool} for tool in tools]
        if stream:
            with self.sdk.chat.completions.stream(model=self.model, messages=[], extra_body=request) as events:
                reply = events.get_final_completion()
        else:
            reply = self.sdk.chat.completions.create(**request, **self.options)
        message = reply.choices[0].message
        calls = [(call.id, call.function.name) for call in message.tool_calls or ()]
        item = {"role": "assistant", "content": message.content}
        if calls:
            item["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}} for id, name in calls
            ]
        return [item], calls

    def build_results(self, calls):
        return [{"role": "tool", "tool_call_id": id, "content": "Done."} for id, _ in calls]


class Interactions(Agent):
    version = "v1beta"

    def connect(self, url, http_client, key=KEY):
        options = {"base_url": url, "httpx_client": http_client, "retry_options": {"attempts": 1}}
        options["api_version"] = self.version
        self.sdk = genai.Client(vertexai=False, api_key=key, http_options=options)

    def build_user_message(self, text):
        return {"type": "user_input", "content": [{"type": "text", "text": text}]}

    def send_request(self, history, tools, stream):
        entries = [{"type": "function", **tool} for tool in tools]
        reply = self.sdk.interactions.create(
            model=self.model, system_instruction=self.system, input=history, tools=entries, store=False, stream=stream
        )
        steps = self.assemble_steps(reply) if stream else [to_json_data(step) for step in reply.steps]
        return steps, [(step["id"], step["name"]) for step in steps if step["type"] == "function_call"]

    def assemble_steps(self, stream):
        steps = []
        for event in map(to_json_data, stream):
            delta = event.get("delta", {})
            if event["event_type"] == "step.start":
                steps.append(event["step"])
            elif "signature" in delta:
                steps[-1]["signature"] = delta["signature"]
            elif delta.get("type") == "text":
                steps[-1].setdefault("content", []).append(delta)
        return steps

    def build_results(self, calls):
        return [{"type": "function_result", "call_id": id, "name": name, "result": "Done."} for id, name in calls]


class StableInteractions(Interactions):
    version = "v1"  # It has no tool changes.


class Generate(Interactions):
    def build_user_message(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def send_request(self, history, tools, stream):
        declarations = [
            {"name": tool["name"], "description": tool["description"], "parameters_json_schema": tool["parameters"]}
            for tool in tools
        ]
        config = {"system_instruction": self.system, "automatic_function_calling": {"disable": True}}
        if declarations:
            config["tools"] = [{"function_declarations": declarations}]
        request = {"model": self.model, "contents": history, "config": config}
        models = self.sdk.models
        chunks = models.generate_content_stream(**request) if stream else [models.generate_content(**request)]
        parts = [part.model_dump(exclude_none=True) for chunk in chunks for part in chunk.candidates[0].content.parts]
        calls = [part["function_call"] for part in parts if "function_call" in part]
        return [{"role": "model", "parts": parts}], [(call.get("id"), call["name"]) for call in calls]

    def build_results(self, calls):
        answers = [{"id": id, "name": name, "response": {"output": "Done."}} for id, name in calls]
        return [{"role": "user", "parts": [{"function_response": answer} for answer in answers]}] if calls else []


def to_json_data(model):
    return json.loads(model.model_dump_json(exclude_none=True))


AGENTS = {
    "opus": (Claude, "claude-opus-5"),
    "sonnet": (Claude, "claude-sonnet-5"),
    "fable": (Claude, "claude-fable-5-2"),  # It binds reasoning to the prefix.
    "gpt": (Responses, "gpt-6.2-sol"),
    "old-gpt": (Responses, "gpt-5.4"),
    "chat": (Chat, "gpt-5.4"),
    "gemini": (Interactions, "gemini-4-hydrogen"),
    "stable-gemini": (StableInteractions, "gemini-4-hydrogen"),
    "generate": (Generate, "gemini-4-hydrogen"),
}
