"""Describes steps and the state of the hardware, for the result of a run."""

from simulator.hardware.fabric import CABLES, Fabric
from simulator.run.result import DomainState
from simulator.scenario.steps.base import Step
from simulator.scenario.steps.engine import Ubse
from simulator.scenario.steps.reboot import RollingReboot
from simulator.scenario.steps.serialization import step_data
from simulator.scenario.steps.tiers import LabelTier
from simulator.scenario.target import Target


def describe(step: Step) -> str:
    data = step_data(step)
    words = [data.pop("do")]
    for key, value in data.items():
        if key not in ("at", "expect"):
            text = ",".join(value) if isinstance(value, list) else value
            shown = str(text).lower() if isinstance(text, bool) else text
            words.append(
                f"{shown}" if key in ("fault", "job", "node", "nodes") else f"{key}={shown}"
            )
    return " ".join(words)


def nodes_of(step: Step, target: Target) -> list[str]:
    """Name the nodes that the step acts on."""
    if isinstance(step, Ubse):
        return step.servers(target)
    if isinstance(step, LabelTier):
        return [server.name for server in step.servers(target)]
    if isinstance(step, RollingReboot):
        return list(step.nodes or target.fabric.servers)
    node: str | None = getattr(step, "node", None)
    return [node] if node else list(getattr(step, "nodes", ()))


def domains_of(fabric: Fabric) -> list[DomainState]:
    states = []
    for domain in fabric.domains.values():
        servers = fabric.members(domain)
        names = [server.name for server in servers]
        cables = {pair: fabric.uncut_cables(*pair) for pair in fabric.graph.edges(names)}
        states.append(
            DomainState(
                domain.name,
                domain.clos,
                names,
                host_names=[server.host_name for server in servers],
                lost=[server.name for server in servers if not server.powered],
                urma_faults=[s.name for s in servers if any(d.faulty for d in s.urma.values())],
                cut_links=[pair for pair, count in cables.items() if not count],
                ai=domain.ai,
                degraded_links=[pair for pair, count in cables.items() if 0 < count < len(CABLES)],
                isolated=[server.name for server in servers if server.network_cuts],
                unregistered=[server.name for server in servers if not server.registered],
                npu_faults={
                    server.name: faulty
                    for server in servers
                    if (faulty := [chip for chip, npu in enumerate(server.npus) if npu.fault])
                },
            )
        )
    return states
