"""Plays the scripted conversation through one real client and one route, and validates and prices the run."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from conversation import Conversation, ScriptedCall, Turn, build_conversation
from environments import PEERS_DIRECTORY, build_client_environment
from lossless_bound import compute_lossless_bound
from runs import run_proxy
from techniques import APIS
from validation import compute_input_cost

from harness.dropin import RequestOptimizer
from harness.planning.pricing import prices
from harness.simulator import Call, Fault, Prompt, SimulatedExchange, Simulator

GUIDE_PATH = PEERS_DIRECTORY.parents[1] / "docs" / "guides" / "clients.md"
DOCUMENTED_URL = "http://127.0.0.1:8643"
VENDOR_LABELS = {"anthropic": "Claude", "openai": "GPT", "gemini": "Gemini"}
REQUEST_INTERVAL_SECONDS = 10
COMMAND_TIMEOUT_SECONDS = 600


class ClientError(Exception):
    """The client did not complete the conversation."""


@dataclass(frozen=True)
class ClientRun:
    """The inputs of one run. `base_url` has no path, and `home_directory` is empty and temporary."""

    base_url: str
    model: str
    conversation: Conversation
    home_directory: Path

    def read_documented_line(self, title: str) -> str:
        """Return the code in the guide's table row for client `title` and this vendor, with this URL and model."""
        label = VENDOR_LABELS[APIS[self.model]]
        row = re.search(rf"^\| {re.escape(title)} \|[^|]*\b{label}\b[^|]*\| `(.+)` \|$", GUIDE_PATH.read_text(), re.M)
        if not row:
            raise ClientError(f"{GUIDE_PATH.name} has no table row for {title} and {label}")
        line = row[1].replace(DOCUMENTED_URL, self.base_url)
        return re.sub("|".join(map(re.escape, APIS)), self.model, line)

    def run_command(self, command: list[str], variables: dict[str, str] | None = None, stdin: str = "") -> str:
        """Run `command` in `home_directory`, with `variables` added to an emptied environment. Return its stdout."""
        try:
            process = subprocess.run(
                command,
                cwd=self.home_directory,
                env=build_client_environment(self.home_directory) | (variables or {}),
                input=stdin,
                capture_output=True,
                text=True,
                timeout=COMMAND_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise ClientError(str(error)) from error
        if process.returncode:
            raise ClientError(f"{command[0]} exited with status {process.returncode}: {process.stderr[-1000:]}")
        return process.stdout


class RealClient:
    """A client under test. A subclass implements `play_conversation`, and overrides the rest as needed.

    Attributes:
        name: The name in the report and on the command line.
        title: The first column of the client's rows in the guide.
        models: The models to measure.
        source_paths: The files that determine the client's requests. A change to one invalidates the cached results.
    """

    name: str
    title: str
    models: tuple[str, ...] = tuple(APIS)
    source_paths: tuple[Path, ...] = ()

    def play_conversation(self, run: ClientRun) -> None:
        """Send each turn of `run.conversation` to `run.base_url`. Raise `ClientError` on failure."""
        raise NotImplementedError

    def close(self) -> None:
        """Stop any process that the client's runs shared."""

    def build_conversation(self) -> Conversation:
        return build_conversation()

    def is_auxiliary_request(self, prompt: Prompt) -> bool:
        """Return whether `prompt` is outside the script, such as a request for a title. It is billed all the same."""
        return not prompt.visible

    def find_tool_name(self, name: str, prompt: Prompt) -> str | None:
        """Return the callable name of the scripted tool `name`, to which the client may have added a prefix."""
        return min((candidate for candidate in prompt.callable if candidate.endswith(name)), default=None)

    def build_reply(self, turn: Turn, call: ScriptedCall | None, prompt: Prompt) -> Call | str:
        return Call(self.find_tool_name(call.name, prompt) or call.name, call.arguments) if call else turn.answer


Route = Callable[[Simulator, str, Path], AbstractContextManager[str]]
"""Takes the upstream simulator, the model and a directory for logs, and yields the base URL for the client."""


@contextmanager
def route_directly(simulator: Simulator, model: str, output_directory: Path) -> Iterator[str]:
    yield simulator.url


def route_through_dropin(simulator: Simulator, model: str, output_directory: Path) -> AbstractContextManager[str]:
    record_path = output_directory / "record.jsonl"
    record_path.unlink(missing_ok=True)
    return run_proxy(RequestOptimizer(platform="direct", clock=simulator.clock, record=record_path), simulator.url)


def measure_run(client: RealClient, model: str, route: Route, output_directory: Path) -> dict:
    """Return the run's metrics, or an `error`. The requests that the simulator received go to `output_directory`."""
    conversation = client.build_conversation()
    steps = conversation.list_steps()
    scripted_prompts: list[Prompt] = []

    def respond_to_prompt(prompt: Prompt) -> Call | Fault | str:
        simulator.clock.advance(REQUEST_INTERVAL_SECONDS)
        if client.is_auxiliary_request(prompt):
            return "Support case"
        if len(scripted_prompts) == len(steps):
            return Fault(400, "The conversation has no more steps.")
        scripted_prompts.append(prompt)
        return client.build_reply(*steps[len(scripted_prompts) - 1], prompt)

    output_directory.mkdir(parents=True, exist_ok=True)
    client_error = None
    with Simulator(respond=respond_to_prompt) as simulator, tempfile.TemporaryDirectory() as home_directory:
        try:
            with route(simulator, model, output_directory) as base_url:
                client.play_conversation(ClientRun(base_url, model, conversation, Path(home_directory)))
        except ClientError as error:
            client_error = str(error)
    exchanges = simulator.exchanges
    _save_requests(exchanges, output_directory / "requests.jsonl")

    rejections = [f"request {n} was rejected: {each.error}" for n, each in enumerate(exchanges, 1) if each.error]
    if error := client_error or _find_script_violation(client, conversation, scripted_prompts):
        return {"error": "; ".join([*rejections[:1], error])}
    billed = [exchange for exchange in exchanges if not exchange.error]
    # An auxiliary request may use a smaller model.
    list_prices = {name: prices.lookup_prices(APIS[model], name) for name in {each.prompt.model for each in billed}}
    return {
        "cost_usd": float(sum(compute_input_cost(each, list_prices[each.prompt.model]) for each in billed)),
        "bound_usd": float(compute_lossless_bound([exchange.prompt for exchange in billed], list_prices)),
        "max_prompt_tokens": max(prompt.tokens for prompt in scripted_prompts),
        "missing_text_count": _count_missing_texts(conversation, scripted_prompts),
        "rejections": rejections,
    }


def _find_script_violation(client: RealClient, conversation: Conversation, prompts: list[Prompt]) -> str | None:
    steps = conversation.list_steps()
    if len(prompts) != len(steps):
        return f"made {len(prompts)} scripted requests, expected {len(steps)}"
    for number, ((turn, _), prompt) in enumerate(zip(steps, prompts, strict=True), 1):
        for name in turn.tool_names:
            if not client.find_tool_name(name, prompt):
                return f"{name} is offered at request {number}, but not callable"
    return None


def _count_missing_texts(conversation: Conversation, prompts: list[Prompt]) -> int:
    """Count, over all requests, the earlier messages, results and system prompts that lack at least one line."""
    texts, missing_count = {conversation.system}, 0
    for (turn, call), prompt in zip(conversation.list_steps(), prompts, strict=True):
        texts.add(turn.prompt)
        missing_count += sum(not all(line in prompt.text for line in text.splitlines()) for text in texts)
        texts.add(call.result if call else turn.answer)
    return missing_count


def _save_requests(exchanges: list[SimulatedExchange], path: Path) -> None:
    with path.open("w") as file:
        for exchange in exchanges:
            prompt = exchange.prompt
            request = {"api": prompt.api, "model": prompt.model, "headers": prompt.headers, "body": prompt.body}
            print(json.dumps({"error": exchange.error, "usage": vars(exchange.usage), **request}), file=file)
