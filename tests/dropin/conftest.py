import functools

import pytest
from agents import AGENTS
from dropin.helpers import compute_prompt_cost

from harness.dropin import RequestOptimizer
from harness.dropin.clients import create_client


@pytest.fixture
def create_dropin_client(sim):
    """A factory of HTTP clients that use the simulator's clock. Each client has its own optimizer."""
    clients = []

    def create_dropin_client(**options):
        optimizer = RequestOptimizer(**{"platform": "direct", "clock": sim.clock, **options})
        clients.append(create_client(optimizer, verify=False))  # The certificates are unused, and slow to load.
        return clients[-1]

    yield create_dropin_client
    for client in clients:
        client.close()


@pytest.fixture
def client(create_dropin_client):
    return create_dropin_client()


@pytest.fixture
def create_agent(sim, client):
    """A factory of agents that share `client`. A rejected request fails the test unless `expects_rejections` is set."""

    def create_agent(kind, http_client=client, **options):
        agent_class, model = AGENTS[kind]
        return agent_class(model, sim.url, http_client, **options)

    create_agent.expects_rejections = False
    yield create_agent
    if not create_agent.expects_rejections:
        assert [exchange.error for exchange in sim.exchanges if exchange.refused] == []


@pytest.fixture
def measure_ratio(sim, create_agent, client):
    """Runs `scenario(make_agent)` without the drop-in and then with it. Returns the ratio of the two costs."""

    def measure_ratio(scenario):
        costs = []
        for http_client in (None, client):
            sim.reset()
            scenario(functools.partial(create_agent, http_client=http_client))
            costs.append(compute_prompt_cost(sim.exchanges))
        return costs[1] / costs[0]

    return measure_ratio
