"""The writes of a quiet hour, in virtual time. 64 agents are real; the rest are heartbeats."""

import asyncio

from benchmarks import fleet
from simulator import virtual_time
from simulator.cluster.in_memory import InMemoryCluster
from superpod.agent.settings import AgentSettings
from superpod.controller.settings import ControllerSettings

AGENTS, HOUR = 64, 3600


async def heartbeats(cluster, nodes):
    while True:
        for index in range(AGENTS, nodes):
            spec = fleet.report(index, 8, nodes, cluster.env.now())["spec"]
            stored = cluster.storage.get("matrixmetrics", fleet.name_of(index))
            cluster.storage.update("matrixmetrics", stored | {"spec": spec})
            await asyncio.sleep(AgentSettings.heartbeat / (nodes - AGENTS))


async def writes_in_an_hour(nodes):
    async with InMemoryCluster() as cluster:
        for index in range(nodes):
            domain, name = str(index // 8), fleet.name_of(index)
            if index % 8 == 0:
                cluster.fabric.add_domain(domain, index // 8)
            cluster.add_node(name, domain, domain)
            if index < AGENTS:
                cluster.start_agent(AgentSettings(node_name=name))
            else:
                cluster.storage.create(
                    "matrixmetrics", fleet.report(index, 8, nodes, cluster.env.now())
                )
        cluster.start_controller(ControllerSettings(hypernode_enabled=True, leader_elect=False))
        beating = asyncio.create_task(heartbeats(cluster, nodes))
        await asyncio.sleep(100)
        assert len(cluster.storage.objects("hypernodes")) == len(cluster.fabric.domains)
        clients = ["controller", *(f"agent/{fleet.name_of(index)}" for index in range(AGENTS))]
        before = {client: cluster.api.count(client) for client in clients}
        await asyncio.sleep(HOUR)
        assert not beating.done()
        beating.cancel()
        return [cluster.api.count(client) - count for client, count in before.items()]


def measure(figures, _folder, nodes):
    figures.heading(f"An idle hour at {nodes} nodes, simulated")
    controller, *agents = virtual_time.run(writes_in_an_hour(nodes))
    figures.check("the controller's writes", controller, "==", 0)
    assert all(agents)
    figures.check("the most writes of an agent", max(agents), "<=", HOUR / 30 / 10)
