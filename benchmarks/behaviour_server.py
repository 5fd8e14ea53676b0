"""A client of the model server for behaviour.py and moved_text.py, with a disk cache."""

import hashlib
import itertools
import json
import operator
import re

import httpx2

CALL_IN_TEXT = re.compile(r"<tool_call>\s*(\{.*?\})\s*</tool_call>", re.S)


class ModelServer:
    """Sends Chat Completions requests to a llama.cpp server, and caches the replies in `cache_directory`.

    `calls_as_text` is for a chat template that leaves earlier calls out of the prompt, as SmolLM3's does. They are
    then written into the message's text, in the model's own format, and new ones are read from there.
    """

    def __init__(self, url, cache_directory, *, calls_as_text=False):
        self.http = httpx2.Client(base_url=url, timeout=None, trust_env=False)
        self.model = self.http.get("models").raise_for_status().json()["data"][0]["id"]
        self.cache_directory, self.calls_as_text = cache_directory, calls_as_text

    def count_uncached_tokens(self, body, cached_body):
        """Return the number of tokens in the prompt of `body` after its common prefix with that of `cached_body`.

        The server's own count would depend on the order of the tasks, and on the replies that were scripted.
        """
        tokens, cached_tokens = self._tokenize_prompt(body), self._tokenize_prompt(cached_body)
        matches = itertools.takewhile(bool, map(operator.eq, tokens, cached_tokens))
        return len(tokens) - sum(matches)

    def _tokenize_prompt(self, body):
        url = self.http.base_url
        prompt = self.http.post(url.join("../apply-template"), json=body).raise_for_status().json()["prompt"]
        return self.http.post(url.join("../tokenize"), json={"content": prompt}).raise_for_status().json()["tokens"]

    def generate_reply(self, body):
        """Return the assistant message that the model generates for the request `body`."""
        body = {**body, "model": self.model}
        if not self.calls_as_text:
            return self._post_cached(body)
        messages = [_render_calls_as_text(message) for message in body["messages"]]
        return _parse_calls_from_text(self._post_cached({**body, "messages": messages}))

    def _post_cached(self, body):
        file = self.cache_directory / hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
        if not file.exists():
            file.write_bytes(self.http.post("chat/completions", json=body).raise_for_status().content)
        return json.loads(file.read_bytes())["choices"][0]["message"]


def _render_calls_as_text(message):
    if not message.get("tool_calls"):
        return message
    lines = []
    for call in message["tool_calls"]:
        function = call["function"]
        call_json = json.dumps({"name": function["name"], "arguments": json.loads(function["arguments"])})
        lines.append(f"<tool_call>\n{call_json}\n</tool_call>")
    return {"role": "assistant", "content": "\n".join(lines)}


def _parse_calls_from_text(message):
    calls = []
    for text in CALL_IN_TEXT.findall(message.get("content") or ""):
        try:
            call = json.loads(text)
            function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        except (ValueError, KeyError):
            continue  # A server, too, would pass a malformed call on as text.
        calls.append({"type": "function", "function": function})
    if not calls:
        return message
    return {"role": "assistant", "content": None, "tool_calls": calls}
