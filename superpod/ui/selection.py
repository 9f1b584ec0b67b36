"""Narrows the picture to one SuperPod, or to what a search finds."""

from collections.abc import Callable
from dataclasses import replace

from superpod.api.names import Pair
from superpod.ui.picture import Group, Picture

_UID_SUFFIX = 37


def one_superpod(whole: Picture, name: str) -> Picture:
    """Keep this SuperPod, the gangs that have pods in it, and the findings about any of them."""
    groups = [whole.groups[name]] if name in whole.groups else []
    nodes = {mark.name for group in groups for mark in group.marks}
    return _narrowed(whole, groups, nodes, lambda _: False)


def search(whole: Picture, text: str) -> Picture:
    """Keep the SuperPods, groups, nodes and gangs with this name, or else with this text in it."""
    text = text.casefold()
    names = {*whole.groups, *(gang.name for gang in whole.gangs)}
    names.update(mark.name for group in whole.groups.values() for mark in group.marks)
    names.update(found.code for found in whole.findings)
    names.update(name for group in whole.groups.values() for name in _names(group))
    exact = text in map(str.casefold, names)

    def matches(name: str) -> bool:
        return text == name.casefold() if exact else text in name.casefold()

    nodes = {node for gang in whole.gangs if matches(gang.name) for node in gang.nodes}
    groups = []
    for group in whole.groups.values():
        named = any(map(matches, _names(group)))
        nodes.update(m.name for m in group.marks if named or matches(m.name))
        if named or any(mark.name in nodes for mark in group.marks):
            marks = tuple(mark._replace(faded=mark.name not in nodes) for mark in group.marks)
            groups.append(group._replace(marks=marks))
    return _narrowed(whole, groups, nodes, matches)


def _names(group: Group) -> list[str]:
    """List what finds a whole SuperPod: its name, and `hn-t2-a`, `a` or `rack a` for its groups."""
    above = ((p.name, p.value, f"{p.tier_name} {p.value}") for p in group.parents)
    return [group.name, *(name for names in above for name in names)]


def _narrowed(
    whole: Picture, groups: list[Group], nodes: set[str], matches: Callable[[str], bool]
) -> Picture:
    gangs = [gang for gang in whole.gangs if matches(gang.name) or gang.nodes & nodes]
    subjects = {gang.subject for gang in gangs} | {f"Node/{node}" for node in nodes}
    subjects |= {f"Job/{gang.name}" for gang in gangs}
    # The gang of an AscendJob has the name of its PodGroup, which adds the Job's uid.
    names = {name for gang in gangs for name in (gang.name, gang.name[:-_UID_SUFFIX])}
    subjects |= {f"AscendJob/{name}" for name in names}
    for pair in (Pair.of_superpod(group.name) for group in groups if group.state):
        subjects |= {f"SuperPod/{pair.superpod}", f"HyperNode/{pair.hypernode}"}
    subjects |= {f"HyperNode/{parent.name}" for group in groups for parent in group.parents}
    # A check that was skipped might have found something about any of these.
    findings = [
        found
        for found in whole.findings
        if found.object in subjects or matches(found.code) or found.code == "check-skipped"
    ]
    return replace(
        whole,
        groups={group.name: group for group in groups},
        gangs=gangs,
        findings=findings,
        shrunk=[job for job in whole.shrunk if job.object in subjects or matches(job.name)],
        quarantine=[entry for entry in whole.quarantine if entry.node in nodes],
    )
