"""The writes of a quiet hour, in virtual time. 64 agents are real; the rest are heartbeats."""

import asyncio

from benchmarks import fleet
from simulator import virtual
from simulator.world import World
from superpod.agent.settings import AgentSettings
from superpod.controller.settings import ControllerSettings

AGENTS, HOUR = 64, 3600


async def heartbeats(world, nodes):
    while True:
        for index in range(AGENTS, nodes):
            spec = fleet.report(index, 8, nodes, world.env.now())["spec"]
            stored = world.storage.get("matrixmetrics", fleet.name_of(index))
            world.storage.update("matrixmetrics", stored | {"spec": spec})
            await asyncio.sleep(AgentSettings.heartbeat / (nodes - AGENTS))


async def writes_in_an_hour(nodes):
    async with World() as world:
        for index in range(nodes):
            domain, name = str(index // 8), fleet.name_of(index)
            if index % 8 == 0:
                world.fabric.add_domain(domain, index // 8)
            world.add_node(name, domain, domain)
            if index < AGENTS:
                world.start_agent(AgentSettings(node_name=name))
            else:
                world.storage.create(
                    "matrixmetrics", fleet.report(index, 8, nodes, world.env.now())
                )
        world.start_controller(ControllerSettings(hypernode_enabled=True, leader_elect=False))
        beating = asyncio.create_task(heartbeats(world, nodes))
        await asyncio.sleep(100)
        assert len(world.storage.objects("hypernodes")) == len(world.fabric.domains)
        clients = ["controller", *(f"agent/{fleet.name_of(index)}" for index in range(AGENTS))]
        before = {client: world.api.count(client) for client in clients}
        await asyncio.sleep(HOUR)
        assert not beating.done()
        beating.cancel()
        return [world.api.count(client) - count for client, count in before.items()]


def measure(figures, _folder, nodes):
    figures.heading(f"An idle hour at {nodes} nodes, simulated")
    controller, *agents = virtual.run(writes_in_an_hour(nodes))
    figures.check("the controller's writes", controller, "==", 0)
    assert all(agents)
    figures.check("the most writes of an agent", max(agents), "<=", HOUR / 30 / 10)
