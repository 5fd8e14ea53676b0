"""This library, for the speed benchmark. The session holds the history."""

from harness import AsyncSession, Session, Tool

from .event_loop import consume_events, make_async, run_coroutine
from .wire import KEY, MAX_STEPS


class Client:
    def __init__(self, job, script) -> None:
        self.interface = job.interface
        is_blocking = job.interface == "blocking"
        handler = script.handle_call if is_blocking else make_async(script.handle_call)
        self.session = (Session if is_blocking else AsyncSession)(
            f"{job.api}:{job.model}",
            tools=[Tool(**tool, handler=handler) for tool in job.tools],
            system=job.system,
            base_url=job.url,
            api_key=KEY,
            platform="direct",
            max_steps=MAX_STEPS,
            capabilities={"max_tools": None},
        )

    def run(self, prompt: str, history: list) -> list:
        if self.interface == "blocking":
            self.session.run(prompt)
        elif self.interface == "async":
            run_coroutine(self.session.run(prompt))
        else:
            run_coroutine(consume_events(self.session.stream(prompt)))
        return history
