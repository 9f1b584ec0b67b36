"""Status, findings and previews as text."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import UNSET

from superpod.api.matrixmetric import PEERLESS_MODES
from superpod.doctor.drain import Drain
from superpod.doctor.elastic_jobs import ShrunkJob
from superpod.doctor.findings import Finding
from superpod.doctor.quarantine import NodeQuarantine
from superpod.doctor.record import timestamp
from superpod.doctor.relabel import Preview
from superpod.doctor.status import Bytes, GangFault, NodeState, Status, SuperPodState
from superpod.output.tables import paragraph, screen_width, table
from superpod.output.wording import counted, listing

_LARGEST_MATRIX = 64
_MARKS = {"up": "+", "degraded": "~", "missing": "X", "apart": "/", "unknown": "?"}
_SHOWN_FOR_A_CODE = 5
_NOT_SHOWN = {
    "npuHealth": "NPU health is",
    "touchedGangs": "The gangs that faults touch are",
    "shrunkJobs": "Shrunk Jobs are",
}


def memory_text(memory: Bytes | None) -> str | None:
    if memory is None:
        return None
    unit, size = ("Ti", 2**40) if memory.total >= 10 * 2**40 else ("Gi", 2**30)
    used = "?" if memory.used is None else f"{memory.used / size:.0f}"
    return f"{used}/{memory.total / size:.0f}{unit}"


def _count(found: Sequence[object], known: Sequence[bool]) -> str | None:
    """Count faults. Unless every member that could show one is `known`, zero becomes `?`."""
    return str(len(found)) if found or (known and all(known)) else "?" if known else None


def _summary(superpod: SuperPodState) -> list[object]:
    nodes = superpod.nodes
    unwell = [condition.reason for condition in superpod.unwell]
    return [
        superpod.name,
        superpod.node_count,
        superpod.usable_nodes,
        memory_text(superpod.memory),
        _count(
            superpod.missing_links, [n.links_known for n in nodes if n.mode not in PEERLESS_MODES]
        ),
        _count(superpod.urma_faults, [n.urma_faults is not None for n in nodes if n.mode != "ai"]),
        *([] if superpod.fits is None else [superpod.fits]),
        *([] if superpod.partitions is UNSET else [superpod.partitions]),
        (", " if screen_width() else ",").join(unwell) or ("OK" if superpod.conditions else None),
    ]


def _room_headings(status: Status) -> list[str]:
    return ["FITS"] * (status.largest_gang is not None) + ["PARTITIONS"] * bool(status.partitions)


def overview(status: Status) -> str:
    fits = _room_headings(status)
    headings = ["NAME", "NODES", "USABLE", "MEMORY", "CUT", "FAULTS", *fits, "CONDITIONS"]
    return table(headings, map(_summary, status.super_pods))


def listed(status: Status, now: float) -> str:
    """Print every table about several SuperPods."""
    return "\n\n".join(filter(None, [overview(status), _tiers(status), troubles(status, now)]))


def _tiers(status: Status) -> str:
    """Print the tree of groups, and the SuperPods whose tier labels are wrong, if there are any."""
    room, groups = _room_headings(status), status.groups or []
    superpods = {superpod.name for superpod in status.super_pods}
    depths: dict[str | None, int] = {None: -1}
    rows: list[list[object]] = []
    for group in groups:
        depths[group.name] = depths[group.parent] + 1
        place = "  " * depths[group.name] + group.name, group.tier_name, group.value
        counts = group.node_count, group.usable_nodes, *(group.fits, group.partitions)[: len(room)]
        rows.append([*place, *counts, [child for child in group.children if child in superpods]])
    problems = [
        [superpod.name, f"{problem.reason}: {problem.message}"]
        for superpod in status.super_pods
        if (problem := superpod.tier_problem)
    ]
    headings = ["GROUP", "TIER", "VALUE", "NODES", "USABLE", *room, "SUPERPODS"]
    tables = (headings, rows), (["SUPERPOD", "TIER LABELS"], problems)
    return "\n\n".join(table(*both) for both in tables if both[1])


def troubles(status: Status, now: float) -> str:
    """Print a table each for quarantine, NPUs, gangs and shrunk Jobs, unless it would be empty."""
    tables: dict[tuple[str, ...], list[list[object]]] = {
        ("NODE", "QUARANTINE", "SINCE", "BACK", "WHY"): [
            _quarantine(entry, now) for entry in status.quarantine
        ],
        ("NODE", "NPU HEALTH"): [
            [h.node, "; ".join(h.problems + ([f"unknown: {h.unknown}"] if h.unknown else []))]
            for h in status.npu_health
        ],
        ("GANG", "RUNS ON"): [
            [gang.object, listing([_gang_fault(fault) for fault in gang.faults], "; ")]
            for gang in status.touched_gangs
        ],
        ("SHRUNK JOB", "SIZE", "ORIGINAL", "SINCE", "WHY"): [
            _shrunk(job, now) for job in status.shrunk_jobs
        ],
    }
    return "\n\n".join(table(headings, rows) for headings, rows in tables.items() if rows)


def _shrunk(job: ShrunkJob, now: float) -> list[object]:
    since = f"{_duration(now - job.since.timestamp())} ago"
    why = ". ".join(filter(None, [job.cause, job.growth.message if job.growth else None]))
    return [job.object, str(job.size), str(job.original_size), since, why or None]


def _gang_fault(fault: GangFault) -> str:
    if not (parts := fault.partitions):
        return fault.message
    return f"{fault.message} (partition{'s' * (len(parts) > 1)} {listing(parts)})"


def _quarantine(entry: NodeQuarantine, now: float) -> list[object]:
    since = entry.since and f"{_duration(now - entry.since.timestamp())} ago"
    back = "after repair" if entry.state == "Tainted" else None
    if entry.release_at:
        left = entry.release_at.timestamp() - now
        back = f"in {_duration(left)}" if left >= 0 else "overdue"
    state = f"{entry.state} (dry run)" if entry.dry_run else entry.state
    why = f"was: {entry.message}" if entry.state == "Releasing" else entry.message
    return [entry.node, state, since, back, why]


def _duration(seconds: float) -> str:
    units = (("d", 86400), ("h", 3600), ("m", 60))
    unit, size = next(((u, size) for u, size in units if seconds >= 2 * size), ("s", 1))
    return f"{max(0, int(seconds // size))}{unit}"


def omissions(status: Status) -> list[str]:
    return [
        paragraph(f"{_NOT_SHOWN[key]} not shown: {why}") for key, why in status.not_shown.items()
    ]


def footnotes(status: Status, *, whole: bool = True) -> Iterator[str]:
    """Sum up the tables. They show only one group unless they are `whole`."""
    if not status.super_pods:
        yield "There are no SuperPods. `superpod doctor` says why."
    elif status.largest_gang is not None:
        best = max(status.super_pods, key=lambda superpod: superpod.fits or 0)
        total = sum(superpod.fits or 0 for superpod in status.super_pods)
        where = f", in {best.name}" if best.fits else ""
        which = "all" if whole else "these"
        yield paragraph(f"Largest gang: {best.fits}{where}. Room in {which} SuperPods: {total}.")
        yield from map(paragraph, _room_by_tier(status))
    if whole and status.unassigned_nodes:
        yield paragraph(f"In no SuperPod: {listing(status.unassigned_nodes)}")


def _room_by_tier(status: Status) -> Iterator[str]:
    for tier in status.tiers or ():
        where = f", in {tier.largest_gang_in}" if tier.largest_gang_in else ""
        yield f"Largest gang in one {tier.name}: {tier.largest_gang}{where}."
    if room := status.partitions:
        places = listing([f"{count} in {name}" for name, count in room.places.items()])
        where = f" ({places})" if places else ""
        yield f"Partitions of {counted(room.size, 'pod')} that fit: {room.count}{where}."
        for tier in status.tiers or ():
            where = f", in {tier.most_partitions_in}" if tier.most_partitions_in else ""
            yield f"Most partitions in one {tier.name}: {tier.most_partitions}{where}."


def details(status: Status, now: float) -> str:
    (superpod,) = status.super_pods
    conditions = [
        paragraph(f"{c.status}: {c.message}", 22, c.type[:21]) for c in superpod.conditions
    ]
    parents = [[p.name, p.tier_name, f"{p.label}={p.value}"] for p in superpod.parents or ()]
    fits = [] if superpod.fits is None else ["FITS"]
    rows = [
        [
            *(number, node.name, node.state, node.source, node.slot_id, memory_text(node.memory)),
            _urma(node),
            *([node.fits] if fits else []),
        ]
        for number, node in enumerate(superpod.nodes, 1)
    ]
    nodes = table(["#", "NODE", "STATE", "SOURCE", "SLOT", "MEMORY", "URMA", *fits], rows)
    parts = [
        overview(status),
        table(["IN GROUP", "TIER", "LABEL"], parents) if parents else "",
        "\n".join(conditions),
        _faults(superpod),
        troubles(status, now),
        nodes,
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(_matrix(superpod))]))


def _urma(node: NodeState) -> object:
    if node.urma_faults is None:
        return None if node.mode == "ai" else "?"
    return node.urma_faults or "OK"


def _faults(superpod: SuperPodState) -> str:
    rows = [
        [
            fault.reason,
            fault.nodes,
            timestamp(fault.since),
            timestamp(fault.until) if fault.until else "open",
        ]
        for fault in superpod.faults
    ]
    return table(["FAULT", "NODES", "SINCE", "UNTIL"], rows) if rows else ""


def _matrix(superpod: SuperPodState) -> Iterator[str]:
    nodes = superpod.nodes
    if cause := superpod.why_no_links:
        yield cause
        return
    if len(nodes) > _LARGEST_MATRIX:
        cuts = [" and ".join(cut) for cut in superpod.missing_links]
        yield paragraph(f"Too many nodes for a matrix. Missing links: {listing(cuts) or 'none'}")
        return
    link, numbers = superpod.links(), range(1, len(nodes) + 1)
    width = 3 if len(nodes) <= 24 else 1
    yield "Links, by #:  + up   ~ degraded   X missing   / other domain   ? unknown"
    if width == 1:
        yield "   " + "".join(str(number // 10 or " ") for number in numbers)
    yield "   " + "".join(str(n if width > 1 else n % 10).rjust(width) for n in numbers)
    for number in numbers:
        marks = ["." if n == number else _MARKS[link(number - 1, n - 1)] for n in numbers]
        yield f"{number:>2} " + "".join(mark.rjust(width) for mark in marks)


def findings_text(findings: Sequence[Finding]) -> str:
    """Print one line for each finding into a pipe, and the first few of each code on a terminal."""
    if screen_width() is None:
        lines = [f"{f.severity} {f.code} {f.object}: {f.message}. Fix: {f.fix}" for f in findings]
        return "\n".join([*map(paragraph, lines), _tally(findings)])
    blocks = []
    for _, group in itertools.groupby(findings, lambda f: (f.severity, f.code)):
        same = list(group)
        for found in same[:_SHOWN_FOR_A_CODE]:
            head = paragraph(f"{found.code}  {found.object}", 9, found.severity)
            blocks.append(
                f"{head}\n{paragraph(found.message, 9)}\n{paragraph(found.fix, 9, '  fix')}"
            )
        if rest := same[_SHOWN_FOR_A_CODE:]:
            more = f"and {len(rest)} more of {rest[0].code}; a pipe or -o json gets all"
            blocks.append(paragraph(more, 9))
    return "\n\n".join([*blocks, _tally(findings)])


def _tally(findings: Sequence[Finding]) -> str:
    counts = Counter(found.severity for found in findings)
    return ", ".join(counted(n, kind) for kind, n in sorted(counts.items())) or "No findings."


def preview_text(preview: Preview) -> str:
    rows = [[c.object, c.action, c.added, c.removed] for c in preview.changes]
    changes = (
        table(["OBJECT", "WOULD", "ADD", "REMOVE"], rows) if rows else "No object would change."
    )
    blocks = [changes, findings_text(preview.findings)] if preview.findings else [changes]
    if all(found.code != "gang-split" for found in preview.findings):
        blocks.insert(1, "No gang would be split.")
    return "\n\n".join(blocks)


def drain_text(drain: Drain) -> str:
    if not drain.gangs:
        return paragraph(f"No gang runs on {listing(drain.nodes)}.")
    rows = [[gang.object, len(gang.pods), gang.outcome, gang.room_in] for gang in drain.gangs]
    gangs = table(["GANG", "EVICTED", "OUTCOME", "ROOM IN"], rows)
    return f"{gangs}\n\n{findings_text(drain.findings)}"
