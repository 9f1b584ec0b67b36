"""Defines the steps that reboot servers."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from simulator.scenario.errors import ScenarioError
from simulator.scenario.records import Names, documented
from simulator.scenario.steps.base import Stage, Step
from simulator.scenario.target import Target
from simulator.scenario.values import Duration, Name


@dataclass(frozen=True, kw_only=True)
class _RebootStep(Step):
    off_for: Duration = documented("The server has no power for this long.", 180.0)
    not_ready_after: Duration = documented(
        "Its Node stays Ready for this long after the power has gone.", 40.0
    )
    ready_after: Duration = documented(
        "Its Node is Ready, and its agent starts, this long after the power is back.", 30.0
    )
    links_after: Duration = documented("Its links come up this long after the power is back.", 60.0)

    @property
    def _each(self) -> float:
        return self.off_for + max(self.ready_after, self.links_after)

    def _stages(self, target: Target, name: str, start: float) -> Iterator[Stage]:
        server = target.server(name)
        unseen = self.not_ready_after >= self.off_for + self.ready_after
        power, kubelet, links = (contextlib.ExitStack() for _ in range(3))

        def set_power(on: bool) -> None:
            if target.has(server):
                target.set_power(name, on=on)

        def hold(ready: bool | None) -> None:
            if target.has(server):
                target.hold_readiness(name, ready=ready)

        def hold_ready(ready: bool) -> None:
            kubelet.callback(target.overrides.set(server, "ready", None, ready, hold, True))

        def go_down() -> None:
            if target.has(server):
                server.reboots_unseen = unseen
                hold_ready(server.ready)
                kubelet.callback(target.stop_agent(name))
                on = server.powered
                power.callback(target.overrides.set(server, "power", on, False, set_power, True))
                links.callback(target.fabric.hold_links_down(name))

        back = start + self.off_for
        yield Stage(start, f"{name} loses power", go_down)
        if not unseen:
            yield Stage(
                start + self.not_ready_after, f"{name} turns NotReady", lambda: hold_ready(False)
            )
        yield Stage(back, f"{name} boots, with its links down", power.close)
        yield Stage(back + self.ready_after, f"the kubelet of {name} is back", kubelet.close)
        yield Stage(back + self.links_after, f"the links of {name} come up", links.close)


@dataclass(frozen=True, kw_only=True)
class Reboot(_RebootStep):
    """Reboots a server, which is off for a while and then boots with its links down."""

    node: Name

    def length(self, nodes: int) -> float:
        return self._each

    def stages(self, target: Target) -> list[Stage]:
        return list(self._stages(target, self.node, 0.0))


@dataclass(frozen=True, kw_only=True)
class RollingReboot(_RebootStep):
    """Reboots servers one after the other."""

    nodes: Names | None = documented("By default it is every server of the cluster.", None)
    pause: Duration = documented("The next goes down this long after one is fully back.", 30.0)

    def length(self, nodes: int) -> float:
        return len(self.nodes or range(nodes)) * (self._each + self.pause)

    def stages(self, target: Target) -> list[Stage]:
        if self.nodes == ():
            raise ScenarioError("name at least one node, or leave out `nodes` to reboot all")
        turns = enumerate(self.nodes or target.fabric.servers)
        period = self._each + self.pause
        return [
            stage for turn, name in turns for stage in self._stages(target, name, turn * period)
        ]
