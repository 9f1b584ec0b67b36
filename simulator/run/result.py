"""Defines the result of a run, as `-o json` prints it."""

import msgspec

from simulator.invariants.journal import Entry, Violation
from simulator.invariants.recorder import ConditionChange, QuarantineChange


class CheckedExpectation(msgspec.Struct, frozen=True):
    at: float
    step: str
    met: bool
    after: float
    """This many seconds passed from the step until the expectation was met, or given up."""
    problems: list[str]


class StepSpan(msgspec.Struct, rename="camel"):
    """Describes one step that was played, with its start and its end."""

    start: float
    end: float
    action: str
    text: str
    nodes: list[str]


class ParentState(msgspec.Struct, frozen=True, rename="camel"):
    """Describes one of the groups that a SuperPod is in."""

    name: str
    tier: int
    tier_name: str
    value: str


class SuperPodState(msgspec.Struct, frozen=True, rename="camel"):
    name: str
    super_pod_id: str
    node_count: int
    nodes: list[str]
    hyper_node: str | None
    conditions: dict[str, str]
    parents: list[ParentState]


class JobState(msgspec.Struct, frozen=True):
    name: str
    phase: str
    replicas: int
    npus: int
    nodes: list[str]


class JobChange(msgspec.Struct, frozen=True):
    at: float
    job: str
    phase: str | None
    """This is None once the Job is gone, as it is for a moment while it is resized."""
    replicas: int
    npus: int


class JobLoss(msgspec.Struct, frozen=True, rename="camel"):
    """Tells for how many seconds a Job did not work at its full size and speed, and why."""

    job: str
    started: bool
    stopped: int
    on_faults: int
    """It ran with a faulty NPU or node, or on broken fabric."""
    shrunk: int


class DomainState(msgspec.Struct, frozen=True, rename="camel"):
    """Describes the hardware of one UB domain at the end of the run."""

    name: str
    clos: bool
    nodes: list[str]
    host_names: list[str]
    lost: list[str]
    urma_faults: list[str]
    cut_links: list[tuple[str, str]]
    ai: bool
    degraded_links: list[tuple[str, str]]
    """These pairs have lost one of their two cables."""
    isolated: list[str]
    unregistered: list[str]
    """These servers have no Node."""
    npu_faults: dict[str, list[int]]
    """This has the numbers of the faulty NPUs, for each server with any."""


class Result(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Holds the outcome of a run. Its times are virtual seconds from the start."""

    scenario: str | None
    seed: int
    passed: bool
    nodes: int
    faults_stopped_at: float
    converged_after: float | None
    """The last write came this long after the faults stopped. It is None without convergence."""
    convergence_limit: float
    simulated: float
    writes: dict[str, int]
    marks: dict[str, int]
    trace: str
    """This is a digest of every change to every object, with its time."""
    violations: list[Violation]
    expectations: list[CheckedExpectation]
    super_pods: list[SuperPodState]
    jobs: list[JobState]
    job_changes: list[JobChange]
    job_losses: list[JobLoss]
    domains: list[DomainState]
    steps: list[StepSpan]
    conditions: list[ConditionChange]
    quarantine: list[QuarantineChange]
    tainted: list[str]
    """These nodes have the taint of quarantine at the end."""
    events: list[Entry]

    @property
    def first_failure(self) -> str | None:
        """Name the invariant that broke first, or `expectation` if only one of those failed."""
        if self.violations:
            return self.violations[0].invariant
        return None if self.passed else "expectation"
