"""Whether a real model obeys text that is moved from the system prompt to the end of the request.

Start a server as docs/guides/local-models.md shows, then run `moved_text.py http://127.0.0.1:8080/v1`.

Each task is one request at temperature 0, sent unmoved and in each form. The tasks are model-labelled.
The form `omitted` deletes the text, to show that the tasks depend on it. Any other form is PLACEMENT:WRAPPER.

Placements for every task:
  system         a trailing system message
  system-before  the same, but before a last user message
Placements for the tasks in which only a date, time or number varies:
  append         at the end of the last message
  prepend        at the start of the last message
  message        a trailing user message
  by-role        `prepend` for a user message, and `append` for a tool result
  question       at the start of the last user message, even if tool results follow it
  first-question at the start of the first user message
  answered       at the start of the last user message that has a reply
Wrappers: `heading` repeats the text's heading, `bare` adds nothing, and `tagged` adds <system-reminder> tags.

The drop-in sends the forms in DROPIN_FORMS, which each run first verifies. A line that has not changed stays in the
message that it was moved to, which `first-question:heading` represents.
"""

import argparse
import math
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import httpx2
from behaviour_server import ModelServer
from common import format_verdict
from moved_text_dropin import get_dropin_messages
from moved_text_tasks import ENDINGS, TASK_SETS, load_tasks

MAX_TOKENS = 40
BASELINE = "unmoved"
WRAPPERS = {
    "heading": "{heading}\n{text}",
    "bare": "{text}",
    "tagged": "<system-reminder>\n{text}\n</system-reminder>",
}
PLACEMENTS = (
    "system",
    "system-before",
    "append",
    "prepend",
    "message",
    "by-role",
    "question",
    "first-question",
    "answered",
)
FORMS = ("omitted", *(f"{placement}:{wrapper}" for placement in PLACEMENTS for wrapper in WRAPPERS))
DROPIN_FORMS = {
    "system:heading": ("direct", "gpt-5.5", "auto"),
    "answered:heading": ("ollama", "granite", "auto"),
    "by-role:heading": ("ollama", "granite", "all"),
}
"""The forms that the drop-in sends, each with a platform, a model and a `move_system` for which it does."""


def build_request(task, form):
    """Return the last request of `task` in `form`, or None if that form does not apply to the task."""
    if form == BASELINE:
        return task.build_request(task.text)
    request = task.build_request("")
    if form == "omitted":
        return request

    placement, wrapper = form.split(":")
    if not placement.startswith("system") and not task.scenario["numeric"]:
        return None
    if placement == "answered":  # Each task has two user messages.
        placement = "first-question" if task.ending == "user" else "question"
    if placement == "by-role":
        placement = "prepend" if task.ending == "user" else "append"
    moved_text = WRAPPERS[wrapper].format(heading=task.heading, text=task.text)
    messages = request["messages"]
    if placement == "append":
        messages[-1]["content"] += f"\n\n{moved_text}"
    elif placement == "prepend":
        messages[-1]["content"] = f"{moved_text}\n\n{messages[-1]['content']}"
    elif placement.endswith("question"):
        questions = [message for message in messages if message["role"] == "user"]
        question = questions[0 if placement == "first-question" else -1]
        question["content"] = f"{moved_text}\n\n{question['content']}"
    elif placement == "system-before" and task.ending == "user":
        messages.insert(-1, {"role": "system", "content": moved_text})
    else:
        messages.append({"role": "user" if placement == "message" else "system", "content": moved_text})
    return request


def verify_dropin_forms(task):
    """Exit unless the drop-in sends `task` in each of the DROPIN_FORMS that apply to it."""
    for form, (platform, model, move_system) in DROPIN_FORMS.items():
        if request := build_request(task, form):
            actual, expected = get_dropin_messages(task, platform, model, move_system), request["messages"]
            if actual != expected:
                sys.exit(f"Task {task.name!r}: the drop-in sends {actual} to {model}, but {form} is {expected}.")


def run_tasks(tasks, forms, server, *, verbose):
    """Return, for each form, whether the model completed each task, by the task's name."""
    results = defaultdict(dict)
    for form in forms:  # Requests in one form share the longest prefix.
        for task in tasks:
            if request := build_request(task, form):
                reply = server.generate_reply({**request, "max_tokens": MAX_TOKENS, "temperature": 0})
                is_completed = results[form][task.name] = task.is_completed_by(reply)
                if verbose:
                    answer = reply["content"] or [call["function"] for call in reply.get("tool_calls") or ()]
                    print(f"{task.name:28}{form:24}{'done' if is_completed else 'FAILED':8}{answer!r}", flush=True)
    return results


def compute_sign_test(gain_count, loss_count):
    """Return the two-sided p-value of the exact sign test (McNemar's test) on the discordant pairs."""
    pair_count = gain_count + loss_count
    tail = sum(math.comb(pair_count, count) for count in range(min(gain_count, loss_count) + 1))
    return min(1.0, 2 * tail / 2**pair_count)


def print_report(results):
    baseline = results[BASELINE]
    print(f"{'form':24}{'ending':8}tasks  unmoved  in form  gained  lost      p  as often")
    for form, outcomes in results.items():
        if form == BASELINE:
            continue
        for ending in ("all", *ENDINGS):
            names = [name for name in outcomes if ending == "all" or name.endswith(ending)]
            if not names:
                continue
            gain_count = sum(outcomes[name] > baseline[name] for name in names)
            loss_count = sum(outcomes[name] < baseline[name] for name in names)
            print(
                f"{form:24}{ending:8}{len(names):5}{sum(baseline[name] for name in names):9}"
                f"{sum(outcomes[name] for name in names):9}{gain_count:8}{loss_count:6}"
                f"{compute_sign_test(gain_count, loss_count):7.3f}  {format_verdict(gain_count >= loss_count)}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", help="the server's base URL, ending in /v1")
    parser.add_argument("--tasks", choices=TASK_SETS, default="held-out")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(DROPIN_FORMS), metavar="FORM")
    parser.add_argument("--cache", type=Path, metavar="DIRECTORY", help="cache the model's replies for later runs")
    parser.add_argument("--calls-as-text", action="store_true", help="for a template that leaves earlier calls out")
    parser.add_argument("--verbose", action="store_true", help="print every answer")
    arguments = parser.parse_args()
    tasks = load_tasks(arguments.tasks)
    for task in tasks:
        verify_dropin_forms(task)

    with tempfile.TemporaryDirectory() as temporary_directory:
        cache = arguments.cache or Path(temporary_directory)
        cache.mkdir(parents=True, exist_ok=True)
        try:
            server = ModelServer(arguments.url, cache, calls_as_text=arguments.calls_as_text)
        except httpx2.HTTPError as error:
            parser.error(f"Cannot connect to a model server at {arguments.url}: {error}")
        print(f"{server.model}, {arguments.tasks} tasks")
        forms = [BASELINE, *arguments.forms]
        print_report(run_tasks(tasks, forms, server, verbose=arguments.verbose))


if __name__ == "__main__":
    main()
