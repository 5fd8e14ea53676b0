"""Replays a workload's conversations through a client."""

from types import SimpleNamespace


class Script:
    def __init__(self, steps: list[dict]) -> None:
        self.steps, self.index = [SimpleNamespace(**step) for step in steps], 0

    @property
    def step(self) -> SimpleNamespace:
        """The step whose request is next, or is being answered."""
        return self.steps[self.index]

    def handle_call(self, **arguments) -> str:
        self.index += 1
        return self.steps[self.index - 1].result


def replay_conversations(make_client, job) -> dict:
    for steps in job.conversations:
        script = Script(steps)
        client, history, parent = make_client(job, script), [], None
        while script.index < len(steps):
            if script.step.fork:
                parent = parent or history  # Every fork starts from where the first one did.
                history = parent
            history = client.run(script.step.prompt, history)
            script.index += 1
    return {}
