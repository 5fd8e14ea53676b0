"""Measures whether a real model makes the right call after a tool change: `Session` against a plain new tool list.

docs/reference/behaviour.md has the method and the results. Start a llama.cpp server, then run
`behaviour.py OUTPUT_DIRECTORY --url http://127.0.0.1:8080/v1`. Each reply and result is saved when it arrives: the
same command resumes an interrupted run, and without `--url` it reports the saved results.
"""

import argparse
import json
from pathlib import Path

import httpx2
import openai
from behaviour_report import CONTROL, SESSION, format_report
from behaviour_scoring import classify_reply
from behaviour_server import ModelServer
from behaviour_tasks import (
    LATE_OFFER,
    NOTHING_FITS,
    RETRACTION,
    TIMEOUT_RESULT,
    UNNEEDED_OFFER,
    build_tasks,
    load_entries,
)
from common import DATA_DIRECTORY

from harness import Session, Tool

MAX_TOKENS = 128
RUN_ORDER = (
    (NOTHING_FITS, CONTROL),
    (LATE_OFFER, SESSION),
    (LATE_OFFER, CONTROL),
    (RETRACTION, CONTROL),
    (NOTHING_FITS, SESSION),
    (RETRACTION, SESSION),
    (UNNEEDED_OFFER, SESSION),
    (UNNEEDED_OFFER, CONTROL),
)
"""Ordered by the length of the rendered tool list, so that consecutive prompts share a prefix in the server's cache."""


class TaskRecorder:
    """Answers the first turn from the task's script, and records the model's replies to the second turn.

    Only the first step of the second turn is measured, including any retry. A later step gets a scripted reply.
    """

    def __init__(self, task, server):
        self.server, self.script = server, list(task.script)
        self.scripted_reply_count = len(task.script)
        self.cached_request = None
        self.replies = []
        self.prompt_token_count = 0

    def complete_chat(self, body):
        if self.script:
            reply = self.script.pop(0)
        elif sum(message["role"] == "assistant" for message in body["messages"]) > self.scripted_reply_count:
            reply = {"role": "assistant", "content": "Done."}
        else:
            reply = self.server.generate_reply(body)
            self.replies.append(reply)
            self.prompt_token_count += self.server.count_uncached_tokens(body, self.cached_request)
        self.cached_request = {**body, "messages": [*body["messages"], reply]} if not self.replies else body
        return reply


def run_session(task, recorder):
    """Run both turns on a `Session` with the default strategy."""

    def handle_request(request):
        reply = recorder.complete_chat(json.loads(request.content))
        finish_reason = "tool_calls" if reply.get("tool_calls") else "stop"
        return httpx2.Response(200, json={"choices": [{"message": reply, "finish_reason": finish_reason}]})

    def build_tools(definitions):
        return [Tool(**definition, handler=lambda **arguments: TIMEOUT_RESULT) for definition in definitions]

    http = httpx2.Client(transport=httpx2.MockTransport(handle_request))
    client = openai.OpenAI(base_url=recorder.server.http.base_url, api_key="unused", http_client=http, max_retries=0)
    settings = {"max_tokens": MAX_TOKENS, "options": {"temperature": 0}}
    with Session("llama-cpp:local", client=client, tools=build_tools(task.tools_before), **settings) as session:
        session.run(task.first_prompt)
        session.retract([tool["name"] for tool in task.tools_before if tool not in task.tools_after])
        session.offer(build_tools(tool for tool in task.tools_after if tool not in task.tools_before))
        session.run(task.question)


def run_control(task, recorder):
    """Run both turns as other frameworks do: each request lists the offered tools, and there is no notice."""
    messages = []

    def request_reply(definitions):
        tools = [{"type": "function", "function": definition} for definition in definitions]
        body = {"messages": list(messages), "tools": tools, "max_tokens": MAX_TOKENS, "temperature": 0}
        messages.append(recorder.complete_chat(body))
        return messages[-1]

    messages.append({"role": "user", "content": task.first_prompt})
    while calls := request_reply(task.tools_before).get("tool_calls"):
        messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": TIMEOUT_RESULT})
    messages.append({"role": "user", "content": task.question})
    request_reply(task.tools_after)


def run_task(task, client_name, server):
    """Return the result row of `task` for the client named `SESSION` or `CONTROL`."""
    recorder = TaskRecorder(task, server)
    {SESSION: run_session, CONTROL: run_control}[client_name](task, recorder)
    return {
        "entry": task.entry_id,
        "kind": task.kind,
        "client": client_name,
        "outcome": classify_reply(task, recorder.replies[-1]),
        "requests": len(recorder.replies),
        "prompt_tokens": recorder.prompt_token_count,
        "reply": recorder.replies[-1],
    }


def run_entries(entries, server, results_path):
    with results_path.open("w", encoding="utf-8") as results_file:
        for entry in entries:
            tasks = build_tasks(entry)
            for kind, client_name in RUN_ORDER:
                print(json.dumps(run_task(tasks[kind], client_name, server)), file=results_file, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path, help="the directory for one model's replies and results")
    parser.add_argument("--url", help="the server's base URL, ending in /v1")
    parser.add_argument("--data", type=Path, default=DATA_DIRECTORY / "bfcl" / "multiple.jsonl", help="BFCL's entries")
    parser.add_argument("--split", choices=("held-out", "tuning"), default="held-out")
    parser.add_argument("--entries", type=int, metavar="N", help="run only the first N entries, for a slow model")
    arguments = parser.parse_args()

    results_path = arguments.output_directory / f"{arguments.split}.jsonl"
    try:
        if arguments.url:
            entries = load_entries(arguments.data, arguments.split)[: arguments.entries]
            cache_directory = arguments.output_directory / "replies"
            cache_directory.mkdir(parents=True, exist_ok=True)
            run_entries(entries, ModelServer(arguments.url, cache_directory), results_path)
        rows = [json.loads(line) for line in results_path.read_text(encoding="utf-8").splitlines()]
    except FileNotFoundError as error:
        parser.error(f"{error.filename} does not exist. Pass BFCL's entries in --data, and the server in --url.")
    except httpx2.HTTPError as error:
        parser.error(f"A request to the model server at {arguments.url} failed: {error}")
    print(format_report(rows))


if __name__ == "__main__":
    main()
