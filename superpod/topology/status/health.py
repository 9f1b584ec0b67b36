"""Computes the conditions ReportsCurrent and FabricHealthy."""

from collections.abc import Sequence

from superpod.api.matrixmetric import Report
from superpod.api.superpod import NOT_APPLICABLE
from superpod.output.wording import listing
from superpod.topology.fabric.model import Fabric, Fault
from superpod.topology.membership.model import Member
from superpod.topology.status.verdict import Verdict, summarize


def report_trouble(member: Member) -> str | None:
    """Give the reason of ReportsCurrent that this member calls for, if any."""
    server, report = member.server, member.server.report
    if member.placement.held_since is not None:
        return "MemberHeld"
    if server.problem:
        return "ReportMalformed"
    if report and report.failed_reads:
        return "ReadFailing"
    if report is None or report.read_at is None:
        return "ReportMissing"
    return None if server.current else "ReportStale"


_HEADINGS = {
    "MemberHeld": "held in place, although the report or its id is gone",
    "ReportMalformed": "malformed report",
    "ReadFailing": "UBS Engine calls fail",
    "ReportStale": "stale report",
    "ReportMissing": "no report",
}


def reports_current(members: Sequence[Member]) -> Verdict:
    findings: dict[tuple[str, str], list[str]] = {item: [] for item in _HEADINGS.items()}
    for member in members:
        if reason := report_trouble(member):
            server, detail = member.server, None
            if reason in ("ReportMalformed", "ReadFailing") and server.report:
                detail = server.problem or _failures(server.report)
            item = f"{member.name} ({detail})" if detail else member.name
            findings[reason, _HEADINGS[reason]].append(item)
    return summarize("False", findings) or Verdict(
        "True", "AllCurrent", "every member has a current report"
    )


def _failures(report: Report) -> str:
    reasons = sorted({failure.reason for failure in report.failed_reads})
    return f"{' '.join(f.call for f in report.failed_reads)}: {' '.join(reasons)}"


def fabric_healthy(fabric: Fabric, faults: Sequence[Fault]) -> Verdict:
    if faults:
        return Verdict("False", faults[0].reason, listing([f.message for f in faults], "; "))
    clos, ai = fabric.in_mode("clos"), fabric.in_mode("ai")
    if len(ai) == len(fabric.servers):
        return Verdict("Unknown", NOT_APPLICABLE, "in AI mode UBS Engine shows no fabric")
    meshed = [name for name, server in fabric.servers.items() if server.shows_peers]
    groups = fabric.groups if fabric.groups[1:] else []
    unknown = [name for name in meshed if not fabric.links_known(name)]
    servers = (fabric.servers[name] for name in unknown)
    lists_only = {server.name for server in servers if server.current_view and not server.exact}
    unknowns = {
        ("LinksUnknown", "no link joins these UB domains"): [f"({listing(g)})" for g in groups],
        ("LinksUnknown", "no current link state"): [n for n in unknown if n not in lists_only],
        ("LinksUnknown", "the agent is old, or is refused the state calls"): sorted(lists_only),
        ("UrmaUnknown", "no current URMA list"): sorted(
            name for name in (*meshed, *clos) if fabric.faulty_devices(name) is None
        ),
    }
    if clos:
        judged = "no URMA device is faulty; in a Clos network UBS Engine shows no links"
    elif ai:
        judged = "the members of the mesh are linked, and no URMA device is faulty"
    else:
        judged = "all members are linked, and no URMA device is faulty"
    unjudged = f"; not judged, because in AI mode: {listing(ai)}" if ai else ""
    return summarize("Unknown", unknowns) or Verdict("True", "Healthy", judged + unjudged)
