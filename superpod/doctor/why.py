"""`superpod why`: why one gang waits, or what is wrong with where it runs."""

from collections.abc import Iterator, Mapping
from typing import Literal

from superpod.api.ascend import AscendJob
from superpod.api.elastic import read_shrunk
from superpod.api.pod import Pod
from superpod.doctor import checks
from superpod.doctor.cluster import Cluster, UnreadableError
from superpod.doctor.elastic_jobs import last_decision
from superpod.doctor.findings import Finding
from superpod.doctor.installation import Installation
from superpod.doctor.record import Record
from superpod.doctor.waiting.case import Case
from superpod.doctor.waiting.causes import BIND_READER, Cause, split_fix
from superpod.doctor.waiting.diagnosis import Diagnoser
from superpod.doctor.waiting.pods import lost
from superpod.output.tables import paragraph
from superpod.output.text import one_line
from superpod.output.wording import counted, listing
from superpod.scheduling.gang import Gang
from superpod.scheduling.splits import places

State = Literal["waiting", "running", "ended"]
_LEFT_ALONE = ("ScaleInHeld", "NoCapacity", "ReplacementRefused", "PlacedOnFault")


class Answer(Record, frozen=True):
    object: str
    state: State
    summary: str
    causes: list[Cause]
    volcano_says: str = ""
    not_checked: list[Cause] = []
    """What could not be read. The code of each is `check-skipped`."""
    ok: bool = False
    """Whether nothing waits, and no cause is one of doctor's errors."""


def about_gang(cluster: Cluster, installation: Installation, gang: Gang) -> Answer:
    """Explain the one gang that the cluster was read for."""
    case = Case(cluster, gang)
    waits = case.waits or bool(case.unbound)
    topics = checks.of_requests(cluster) | (
        checks.of_places(cluster, installation) if gang.nodes else {}
    )
    if waits or gang.has_hard_constraint:
        topics |= checks.of_volcano(cluster, installation)
    found, unread = checks.attempt(topics)
    causes: list[Cause] = []
    if waits:
        causes, unjudged = Diagnoser(cluster, installation).diagnose(case)
        unread = dict(unjudged) | unread
    elif case.missing:
        causes = [lost(case)]
    skipped = [f for f in found if f.code == "check-skipped"]
    shown = [
        f for f in found if f not in skipped and (f.object == gang.subject or f.severity == "error")
    ]
    ruled = [_cause(f, gang.subject) for f in shown]
    # An Event outlasts the fault that it is about.
    troubled = bool(causes) or any(f.code == "gang-on-fault" for f in shown)
    return Answer(
        gang.subject,
        "waiting" if case.waits else "running",
        _summary(cluster, case) + _if_shrunk(gang) + _if_left_alone(cluster, gang) * troubled,
        ruled + causes if causes and causes[0].code == "unexplained" else causes + ruled,
        case.volcano_says if waits else "",
        [*_not_checked(cluster, unread), *(_cause(f, gang.subject) for f in skipped)],
        ok=not causes and all(f.severity != "error" for f in shown),
    )


def about_ended(subject: str, phase: str) -> Answer:
    return Answer(subject, "ended", f"Its phase is {phase}.", [], ok=True)


def about_resize(subject: str) -> Answer:
    summary = "Elastic training has stopped it, and recreates it as soon as its pods have ended."
    return Answer(subject, "waiting", summary, [], ok=True)


def about_ascend_job(job: AscendJob) -> Answer:
    """Explain an AscendJob that has no PodGroup."""
    subject = f"AscendJob/{job.metadata.key}"
    if job.finished:
        return about_ended(subject, job.phase)
    fix = "see that the Ascend Operator runs, with gang scheduling"
    cause = Cause("unexplained", "the Ascend Operator has made no PodGroup for it", fix)
    return Answer(subject, "waiting", "It is in no gang.", [cause])


def about_lone_pod(pod: Pod, said: str) -> Answer:
    subject, scheduler = f"Pod/{pod.metadata.key}", pod.spec.scheduler_name or "its scheduler"
    if pod.ended:
        return about_ended(subject, pod.status.phase)
    if pod.spec.node_name:
        return Answer(
            subject,
            "running",
            f"It is in no gang, and has the node {pod.spec.node_name}.",
            [],
            ok=True,
        )
    fix = "change what the scheduler names" if said else f"see that {scheduler} runs"
    if scheduler == "volcano":
        fix = "see that Volcano's controller runs, which makes a PodGroup for such a pod"
    cause = Cause(
        "unexplained", f"{scheduler} " + (f"last said: {said}" if said else "gives no reason"), fix
    )
    return Answer(subject, "waiting", "It is in no gang, and has no node.", [cause])


def _not_checked(cluster: Cluster, unread: Mapping[str, UnreadableError]) -> Iterator[Cause]:
    """Say in one entry all that a user without the reader role is refused."""
    if cluster.nodes.failure and (refused := {t: e for t, e in unread.items() if e.forbidden}):
        kinds = ", ".join(dict.fromkeys(error.what for error in refused.values()))
        message = f"not checked: {', '.join(refused)}; you cannot read {kinds}"
        yield Cause("check-skipped", message, BIND_READER)
        unread = {topic: error for topic, error in unread.items() if topic not in refused}
    yield from (Cause(f.code, f.message, f.fix) for f in checks.skipped_checks(unread))


def _cause(found: Finding, subject: str) -> Cause:
    about = "" if found.object == subject else f"{found.object}: "
    return Cause(found.code, about + found.message, found.fix)


def _summary(cluster: Cluster, case: Case) -> str:
    gang, where = case.gang, listing(sorted(case.gang.nodes))
    if gang.nodes and not (cluster.nodes.failure or cluster.superpods.failure):
        names = sorted(places(gang, cluster.stored_superpod_of))
        where += f" ({listing([name or 'no SuperPod' for name in names])})" * bool(names)
    placed = f"{counted(len(gang.bound), 'pod')} on {where}" if gang.bound else "no pod on a node"
    if case.waits:
        needs = f"It needs {counted(gang.size, 'pod')}, and" if gang.size else "It"
        return f"{needs} has {placed}."
    more = f", and {len(case.unbound)} more without a node" * bool(case.unbound)
    return f"It has {placed}{more}."


def _if_shrunk(gang: Gang) -> str:
    """The PodGroup of an AscendJob has that job's annotations."""
    if (shrunk := read_shrunk((gang.job or gang).metadata.annotations)) is None:
        return ""
    cause = shrunk.cause and f": {shrunk.cause}"
    return f" Elastic training has shrunk it from {shrunk.original_size} to {shrunk.size}{cause}."


def _if_left_alone(cluster: Cluster, gang: Gang) -> str:
    event = last_decision(cluster, gang.job_uid)
    if event is None or event.reason not in _LEFT_ALONE:
        return ""
    return f" Elastic training last said: {event.message}"


def as_text(answer: Answer) -> str:
    head = f"{answer.object} {'has' if answer.state == 'ended' else 'is'} {answer.state}."
    blocks = [paragraph(f"{head} {answer.summary}")]
    blocks += ["\n".join(_lines(cause)) for cause in (*answer.causes, *answer.not_checked)]
    if answer.volcano_says and not any(answer.volcano_says in c.message for c in answer.causes):
        blocks.append(paragraph(f"Volcano says: {answer.volcano_says}"))
    if answer.state == "running" and not answer.causes:
        blocks.append(
            "No problem was found" + " in what could be read" * bool(answer.not_checked) + "."
        )
    return "\n\n".join(blocks)


def _lines(cause: Cause) -> Iterator[str]:
    """A command gets a line of its own, which is never wrapped, so that it can be copied."""
    words, command = split_fix(cause.fix)
    yield cause.code
    yield paragraph(cause.message, 7)
    yield paragraph(words + ":" * bool(command), 7, "  fix")
    if command:
        yield " " * 7 + one_line(command)
