"""A provider for Amazon Bedrock's Converse API."""

import base64
import os

from harness.plugin import Call, Definition, Provider, Receipt, Reply, Usage, hookimpl, merge, status_error

DEFAULT_MAX_TOKENS = 4096
STOP_REASONS = {"end_turn": "end", "tool_use": "end", "stop_sequence": "end", "max_tokens": "length"}
# Converse rejects a history that contains tool calls if the tool list is empty.
PLACEHOLDER_TOOL = Definition(name="no_op", wire="no_op", description="Never call this.")


def render_tool(tool):
    """Convert a `Definition` to a tool list entry. Converse requires a non-empty description."""
    spec = {"name": tool.wire, "description": tool.description or tool.wire, "inputSchema": {"json": tool.schema}}
    return {"toolSpec": spec}


def render_part(part):
    """Convert a string or an `Image` to a content block."""
    if isinstance(part, str):
        return {"text": part}
    image_format = part.media_type.split("/")[1]
    return {"image": {"format": image_format, "source": {"bytes": base64.b64decode(part.data)}}}


def render_result(result):
    """Convert a `ToolResult` to a content block."""
    content = [render_part(part) for part in result.content]
    status = "error" if result.is_error else "success"
    return {"toolResult": {"toolUseId": result.call.id, "content": content, "status": status}}


def parse_usage(usage):
    """Convert the token counts. `inputTokens` already excludes cached tokens, as `Usage` requires."""
    return Usage(
        input=usage["inputTokens"],
        cache_read=usage.get("cacheReadInputTokens", 0),
        cache_write=usage.get("cacheWriteInputTokens", 0),
        output=usage["outputTokens"],
    )


def create_client(base_url):
    """Create a Bedrock client from the access keys in the environment."""
    import boto3  # Import lazily: every installed plugin is loaded for every session.

    key_id = os.environ.get("AWS_ACCESS_KEY_ID")
    secret_key = os.environ.get("AWS_SECRET_ACCESS_KEY")
    if not key_id or not secret_key:
        raise status_error(401, "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or pass client=.")
    return boto3.client(
        "bedrock-runtime", endpoint_url=base_url, aws_access_key_id=key_id, aws_secret_access_key=secret_key
    )


class Converse(Provider):
    """The provider for model names of the form "converse:MODEL_ID"."""

    name = "converse"

    def __init__(self, model, connection):
        super().__init__(model, connection)
        self.client = connection.client

    def render_tools(self, tools):
        definitions = tools.loaded or [PLACEHOLDER_TOOL]
        return [render_tool(tool) for tool in definitions]

    def render_input(self, input):
        results = [render_result(result) for result in input.results]
        content = [render_part(part) for part in input.content]
        return [{"role": "user", "content": results + content}]

    def render_reply(self, reply):
        content = []
        if reply.text:
            content.append({"text": reply.text})
        for call in reply.calls:
            content.append({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}})
        return [{"role": "assistant", "content": content}]

    def request(self, request):
        settings = request.settings
        body = {
            "modelId": self.model,
            "system": [{"text": settings.system}] if settings.system else [],
            "toolConfig": {"tools": request.tools},
            "inferenceConfig": {"maxTokens": settings.max_tokens or DEFAULT_MAX_TOKENS},
            "messages": request.items,
        }
        return merge(body, settings.options)

    def send(self, body):
        if self.client is None:
            self.client = create_client(self.connection.base_url)
        return self.client.converse(**body)

    def parse(self, response):
        text = ""
        calls = []
        for block in response["output"]["message"]["content"]:
            if "text" in block:
                text += block["text"]
            elif "toolUse" in block:
                tool_use = block["toolUse"]
                calls.append(Call.parse(tool_use["toolUseId"], tool_use["name"], tool_use["input"]))

        stop = STOP_REASONS.get(response["stopReason"], "refusal")
        reply = Reply(text=text, calls=tuple(calls), stop=stop)
        return reply, Receipt(usage=parse_usage(response["usage"]))


@hookimpl
def harness_providers():
    """Register the provider."""
    return [Converse]


# The minimal provider ends here. The rest is optional.
@hookimpl
def harness_capabilities():
    """Add list prices for all models, and list one model in `harness models`."""
    return [
        {"provider": "converse", "price_source": "aws"},
        {"provider": "converse", "models": ["amazon.nova-pro-v1:0"], "window": 300_000, "evidence": "assumed"},
    ]
