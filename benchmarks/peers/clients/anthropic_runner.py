"""The tool runner in Anthropic's SDK."""

from anthropic import Anthropic, beta_tool

from .wire import BETAS, KEY, build_claude_options


def _get_sent_messages(runner) -> list:
    """The runner shows its messages only to a function that may edit them."""
    seen = {}

    def capture_params(params: dict) -> dict:
        seen.update(params)
        return params

    runner.set_messages_params(capture_params)
    return seen["messages"]


class Client:
    def __init__(self, job, script) -> None:
        def handle_call(**arguments):
            return script.handle_call(**arguments)

        self.script, self.sdk = script, Anthropic(base_url=job.url, api_key=KEY)
        self.tools = {
            t["name"]: beta_tool(
                handle_call, name=t["name"], description=t["description"], input_schema=t["parameters"]
            )
            for t in job.tools
        }
        self.options = {"model": job.model, "betas": BETAS.get(job.technique, []), **build_claude_options(job)}
        if job.technique != "threads":
            self.options["thread"] = False

    def _apply_tool_changes(self, runner) -> None:
        for block in (self.script.step.item or {}).get("content", ()):
            named = block["tool"].get("definition") or block["tool"]
            if block["type"] == "tool_addition":
                runner.add_tools(self.tools[named["name"]])
            else:
                runner.remove_tools(self.tools[named["name"]])

    def run(self, prompt: str, history: list) -> list:
        history = [*history, {"role": "user", "content": prompt}]
        while history[-1]["role"] == "user":  # A runner never runs a tool added to its list, so start another.
            declared = self.script.step.declare
            tools = [self.tools[name] for name in declared]
            runner = self.sdk.beta.messages.tool_runner(messages=history, tools=tools, **self.options)
            self._apply_tool_changes(runner)
            for reply in runner:
                results = runner.generate_tool_call_response()
                if not results or self.script.step.declare != declared:
                    history = [*_get_sent_messages(runner), reply.to_param(), *filter(None, [results])]
                    break
                self._apply_tool_changes(runner)
        return history
