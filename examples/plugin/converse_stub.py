"""A loopback stub of the Converse API. It rejects the histories that the real API is documented to reject."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3

from harness import Usage
from harness.testing import Reply, Seen

BYTES_PER_TOKEN = 4


def collect_tool_use_ids(blocks, block_type):
    """Return the `toolUseId` of each content block of `block_type`."""
    return {block[block_type]["toolUseId"] for block in blocks if block_type in block}


def find_validation_error(body):
    """Return the error message for an invalid request body, or None if it is valid."""
    messages = body["messages"]
    expected_roles = ["user", "assistant"] * (len(messages) // 2) + ["user"]
    if [message["role"] for message in messages] != expected_roles:
        return "A conversation must alternate between user and assistant roles."

    pending_call_ids = set()
    for message in messages:
        blocks = message["content"]
        has_blank_text = any("text" in block and not block["text"].strip() for block in blocks)
        if not blocks or has_blank_text:
            return "The content of a message cannot be blank."
        if collect_tool_use_ids(blocks, "toolResult") != pending_call_ids:
            return "Expected toolResult blocks for exactly the toolUse blocks of the previous turn."
        pending_call_ids = collect_tool_use_ids(blocks, "toolUse")
        if pending_call_ids and not body.get("toolConfig", {}).get("tools"):
            return "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    return None


def render_content(reply):
    """Convert a scripted reply to content blocks."""
    content = []
    if reply.text:
        content.append({"text": reply.text})
    for call in reply.calls:
        content.append({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}})
    return content


def get_stop_reason(reply):
    """Return the `stopReason` for a scripted reply."""
    if reply.stop == "length":
        return "max_tokens"
    return "tool_use" if reply.calls else "end_turn"


def estimate_tokens(value):
    """Estimate the token count of a JSON value from its serialized length."""
    return len(json.dumps(value)) // BYTES_PER_TOKEN


class ConverseHandler(BaseHTTPRequestHandler):
    """Passes each HTTP request to the server's `ConverseStub`."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, response = self.server.stub.handle_request(body)
        self.send_response(status)
        self.send_header("x-amzn-errortype", "ValidationException")  # boto3 reads it only on an error status.
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    def log_message(self, *arguments):
        """Disable the access log."""


class ConverseStub:
    """A `harness.testing.Backend` for `check_provider`.

    Attributes:
        url: The server's base URL.
        connection: The session arguments that connect to this server.
        seen: The body and usage of each accepted request.
    """

    def __init__(self):
        self.seen = []
        self._replies = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), ConverseHandler)
        self._server.stub = self
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

        self.url = f"http://127.0.0.1:{self._server.server_port}"
        client = boto3.client(
            "bedrock-runtime",
            region_name="us-east-1",
            endpoint_url=self.url,
            aws_access_key_id="dummy",
            aws_secret_access_key="dummy",
        )
        self.connection = {"client": client}

    def script(self, *replies):
        """Queue `replies` for the next requests."""
        self._replies.extend(replies)

    def handle_request(self, body):
        """Return the HTTP status and the response body for a request body."""
        if error_message := find_validation_error(body):
            return 400, {"message": error_message}

        reply = self._replies.pop(0) if self._replies else Reply("Fine.")
        content = render_content(reply)
        usage = Usage(input=estimate_tokens(body), cache_read=0, cache_write=0, output=estimate_tokens(content))
        self.seen.append(Seen(body, usage))
        return 200, {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": get_stop_reason(reply),
            "usage": {
                "inputTokens": usage.input,
                "outputTokens": usage.output,
                "totalTokens": usage.input + usage.output,
            },
        }

    def close(self):
        """Stop the server."""
        self._server.shutdown()
        self._server.server_close()
