"""Describes each UB domain's nodes and links, for the drawing in the HTML report."""

from dataclasses import dataclass

from simulator.run.result import DomainState, JobState, Result
from superpod.api.volcano import FINISHED_PHASES
from superpod.output.drawing import Links, LinkState, Mark, NodeUse, Tag

_NODE_FAULTS = (
    "lose-node",
    "reboot",
    "rolling-reboot",
    "fail-urma",
    "fail-npu",
    "ubse",
    "stop-agent",
    "isolate",
    "delete-node",
    "skew-clock",
)


@dataclass(frozen=True)
class Mesh:
    """Describes how one UB domain is drawn."""

    name: str
    kind: str | None
    """This names a domain that is no full mesh, and so has no links to draw."""
    marks: list[Mark]
    links: Links | None
    faults: list[str]


def tagged_jobs(result: Result) -> dict[Tag, JobState]:
    return {Tag(number): job for number, job in enumerate(result.jobs)}


def meshes(result: Result) -> list[Mesh]:
    """Describe every domain, and put those with faults first."""
    notes: dict[str, list[str]] = {}
    once_cut: dict[frozenset[str], str] = {}
    for span in result.steps:
        if span.action == "cut-link":
            once_cut[frozenset(span.nodes)] = span.text
        for node in span.nodes if span.action in _NODE_FAULTS else ():
            notes.setdefault(node, []).append(span.text)
    jobs_on: dict[str, dict[Tag, str]] = {}
    for tag, job in tagged_jobs(result).items():
        for node in job.nodes if job.phase not in FINISHED_PHASES else ():
            jobs_on.setdefault(node, {})[tag] = f"Job {job.name}"
    drawn = []
    for domain in result.domains:
        kind = "Clos" if domain.clos else "AI mode" if domain.ai else None
        faults = [note for name in domain.nodes for note in notes.get(name, ())]
        faults += [text for ends, text in once_cut.items() if ends.issubset(domain.nodes)]
        marks = _marks(domain, notes, jobs_on, set(result.tainted))
        links = None if kind else _links(domain, once_cut)
        drawn.append(Mesh(domain.name, kind, marks, links, [*dict.fromkeys(faults)]))
    return sorted(drawn, key=lambda mesh: not mesh.faults)


def _marks(
    domain: DomainState,
    notes: dict[str, list[str]],
    jobs_on: dict[str, dict[Tag, str]],
    tainted: set[str],
) -> list[Mark]:
    faulty = {*domain.urma_faults, *domain.npu_faults, *domain.isolated, *domain.unregistered}
    marks = []
    for name, host in zip(domain.nodes, domain.host_names, strict=True):
        jobs = jobs_on.get(name, {})
        use: NodeUse = "quarantined" if name in tainted else "gang" if jobs else "free"
        lost = name in domain.lost
        marks.append(
            Mark(
                name,
                "down" if lost else use,
                tuple(jobs),
                "faulty" if lost or name in faulty else "mended" if name in notes else "",
                (f"host {host}", *jobs.values(), *dict.fromkeys(notes.get(name, ()))),
            )
        )
    return marks


def _links(domain: DomainState, once_cut: dict[frozenset[str], str]) -> Links:
    states: dict[frozenset[str], LinkState] = dict.fromkeys(once_cut, "repaired")
    states |= dict.fromkeys(map(frozenset, domain.degraded_links), "degraded")
    states |= dict.fromkeys(map(frozenset, domain.cut_links), "missing")

    def judge(first: int, second: int) -> LinkState:
        ends = frozenset((domain.nodes[first], domain.nodes[second]))
        return states.get(ends, "up") if ends.isdisjoint(domain.lost) else "missing"

    return judge
