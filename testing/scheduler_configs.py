"""Configurations of Volcano's scheduler that do harm, each under a piece of doctor's message."""

from testing.volcano import CONFIGURATION

_ACTIONS, _LAST = "actions: enqueue, allocate, backfill", "{name: network-topology-aware}"


def _edited(old, new, text=CONFIGURATION):
    assert old in text
    return text.replace(old, new)


def _with_arguments(plugin, arguments):
    entry = f"{{name: {plugin}, arguments: {{{arguments}}}}}"
    if plugin == "predicates":
        return _edited("{name: predicates}", entry)
    return _edited(_LAST, f"{_LAST}\n      - {entry}")


REFUSED = {
    "a comma too many": _edited(_ACTIONS, 'actions: "enqueue, allocate,"'),
    "has no actions": _edited(_ACTIONS, ""),
    "no action 'alocate'": _edited("allocate", "alocate"),
    "got `array`": _edited(_ACTIONS, "actions: [enqueue, allocate]"),
    "enablePreemptable": _edited("gang, enablePreemptable: false", 'gang, enablePreemptable: "no"'),
    "enableHierarchy": _edited("drf, enablePreemptable: false", "drf, enableHierarchy: true"),
    "$.metrics": f"{CONFIGURATION}metrics: {{tls: {{insecure: true}}}}\n",
    ".arguments": _edited("{name: binpack}", "{name: binpack, arguments: [1]}"),
}
FATAL = {
    arguments: _with_arguments(plugin, arguments)
    for plugin, arguments in [
        ("predicates", 'volumebinding.weight: "1"'),
        ("predicates", "volumebinding.bindTimeoutSeconds: 10s"),
        ("predicates", "volumebinding.bindTimeoutSeconds: -1"),
        ("predicates", "dynamicresources.filterTimeoutSeconds: 10s"),
        ("extender", "extender.managedResources: cpu"),
        ("resource-strategy-fit", "resourceStrategyFitWeight: high"),
        ("resource-strategy-fit", "resources: {cpu: MostAllocated}"),
        ("resource-strategy-fit", "proportional: true"),
        ("resource-strategy-fit", "sra: {resources: [cpu]}"),
        ("rescheduling", "interval: 5"),
        ("rescheduling", "metricsPeriod: 5"),
        ("tdm", "tdm.evict.period: 60"),
        ("tdm", "tdm.revocable-zone.night: 10"),
        ("deviceshare", 'deviceshare.GPUSharingEnable: true, deviceshare.VGPUEnable: "true"'),
    ]
}
_STRATEGIES = (
    "interval: 1s, strategies: [{name: lowNodeUtilization, params: {thresholds: {cpu: 20.5}}}]"
)
FATAL["strategies"] = _edited("backfill", "shuffle", _with_arguments("rescheduling", _STRATEGIES))
SWITCHES = {
    switch: _edited(f"name: {plugin}", f"name: {plugin}, {switch}: false")
    for plugin, switch in [
        ("gang", "enableJobReady"),
        ("gang", "enabledSubJobReady"),
        ("network-topology-aware", "enabledHyperNodeGradient"),
        ("predicates", "enablePredicate"),
    ]
}
SWITCHES["TaintTolerationEnable"] = _with_arguments(
    "predicates", 'predicate.TaintTolerationEnable: "false"'
)
WITHOUT_ALLOCATE = _edited(" allocate,", "")

HARMLESS = _with_arguments("resource-strategy-fit", "resourceStrategyFitWeight: 1.5, sra: null")
HARMLESS = _edited("binpack}", "binpack, arguments: {binpack.cpu: x}, other: 1}", HARMLESS)
HARMLESS = _edited("enqueue, ", "", HARMLESS) + "metrics: {interval: 30}\n"
