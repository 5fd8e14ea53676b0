"""A Temporal worker in the test's process. Importing this module requires `temporalio`."""

import asyncio
import uuid

from support import OPUS
from temporalio.client import Client

from harness import Session
from harness.temporal import DurableSession, make_worker


class ScenarioRunner:
    """A worker and a conversation. `arguments` are what the worker's agent function returns."""

    def __init__(self, address, store, sim):
        self.address, self.store, self.task_queue = address, store, uuid.uuid4().hex
        self.arguments = {"model": OPUS, **sim.connection, "api_key": "the-secret-key", "clock": sim.clock}

    def get_agent(self, name):
        return self.arguments

    def run_scenario(self, scenario, **arguments):
        """Run the coroutine function `scenario` on the conversation with a worker running, and return its result."""
        self.arguments |= arguments

        async def main():
            self.client = await Client.connect(self.address)
            self.chat = DurableSession(self.client, self.store, "chat", task_queue=self.task_queue)
            async with (
                make_worker(self.client, self.store, self.get_agent, task_queue=self.task_queue),
                asyncio.timeout(120),
            ):
                return await scenario(self.chat)

        return asyncio.run(main())

    async def fetch_histories(self):
        """Return the history of each run of the workflow, oldest first."""
        handle = self.client.get_workflow_handle(self.chat.workflow_id)
        histories = [await handle.fetch_history()]
        while (
            previous_run_id := histories[0]
            .events[0]
            .workflow_execution_started_event_attributes.continued_execution_run_id
        ):
            histories.insert(
                0, await self.client.get_workflow_handle(handle.id, run_id=previous_run_id).fetch_history()
            )
        return histories

    async def get_longest_timer_seconds(self):
        events = (await self.fetch_histories())[-1].events
        return max(event.timer_started_event_attributes.start_to_fire_timeout.seconds for event in events)

    def load_session(self):
        with Session.resume(self.store["chat"], **self.arguments) as session:
            return session
