"""This module finds a built-in or installed policy by its name, and checks its answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points

from superpod.cpupin.model import Core, Policy, RefusalError, Request
from superpod.cpupin.policy.builtin import pack, single_numa, spread, too_few_cores
from superpod.runtime.errors import UsageError

GROUP = "superpod.cpupin.policies"
BUILT_IN: dict[str, Policy] = {"pack": pack, "spread": spread, "single-numa": single_numa}


@dataclass(frozen=True)
class CheckedPolicy:
    """Wraps a policy, so that a faulty one cannot hand out the wrong cores."""

    name: str
    function: Policy

    def choose(
        self, size: int, free: Iterable[Core], cores: Iterable[Core], required: Iterable[Core] = ()
    ) -> list[Core]:
        """Return the policy's choice, sorted.

        A refusal, a crash and a wrong answer all raise `RefusalError`.
        """
        required = tuple(sorted(set(required)))
        free = tuple(sorted({*free, *required}))
        request = Request(size=size, free=free, required=required, cores=tuple(sorted(cores)))
        if size > len(free):
            raise too_few_cores(request)
        if size <= 0 or size < len(required):
            raise RefusalError(f"cannot choose {size} cores that include {len(required)}")
        try:
            chosen = list(self.function(request))
        except RefusalError as error:
            raise RefusalError(f"the policy {self.name} refuses: {error}") from None
        except (Exception, SystemExit) as error:
            raise RefusalError(f"the policy {self.name} failed: {error!r}") from None
        if broken := _broken_rule(chosen, request):
            raise RefusalError(f"the policy {self.name} failed: it {broken}")
        return sorted(chosen)


def _broken_rule(chosen: list[Core], request: Request) -> str | None:
    free = set(request.free)
    if not_free := [core for core in chosen if not (isinstance(core, Core) and core in free)]:
        return f"gave {not_free[0]!r}, which is not one of the free cores"
    if len(set(chosen)) < len(chosen):
        return "gave a core twice"
    if len(chosen) != request.size:
        return f"gave {len(chosen)} cores for a request of {request.size}"
    if not set(request.required) <= set(chosen):
        return "left out a required core"
    return None


def load_policy(name: str) -> CheckedPolicy:
    installed = entry_points(group=GROUP)
    points = {point.value: point for point in installed.select(name=name)}
    if name in BUILT_IN:
        if points:
            raise UsageError(f"the policy {name} is built in, so {min(points)} needs another name")
        return CheckedPolicy(name, BUILT_IN[name])
    if not points:
        known = ", ".join([*BUILT_IN, *sorted(installed.names - BUILT_IN.keys())])
        raise UsageError(f"there is no policy {name!r} (--policy); choose from {known}")
    if len(points) > 1:
        raise UsageError(f"the policy {name} is installed twice: {' and '.join(sorted(points))}")
    ((target, point),) = points.items()
    try:
        policy = point.load()
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load the policy {name} from {target}: {error!r}") from None
    if not callable(policy):
        raise UsageError(f"the policy {name} is {target}, which is not a function")
    return CheckedPolicy(name, policy)
