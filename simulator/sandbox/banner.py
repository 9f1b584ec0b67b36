"""Words what `up` prints once the sandbox is ready."""

import shlex

from simulator.sandbox.cluster import Sandbox
from superpod.output.wording import counted


def banner(sandbox: Sandbox, page: str, seconds: float) -> str:
    folder, domains = sandbox.folder, list(sandbox.scenario.domains())
    nodes = sum(len(members) for *_, members in domains)
    scheduler = (
        f"Volcano, from {sandbox.volcano}"
        if sandbox.volcano
        else "a stand-in for Volcano. Set VOLCANO_BIN to run the real one."
    )
    quoted = shlex.quote(str(folder.path))
    lines = [
        f"The sandbox is ready after {seconds:.0f} s, with {counted(nodes, 'node')} in"
        f" {counted(len(domains), 'SuperPod')}.",
        "",
        f"  Page       {page}",
        f"  Scheduler  {scheduler}",
        f"  Logs       {folder.logs}",
        "",
        "In another terminal, this gives you kubectl and superpod for it:",
        "",
        f"  export SANDBOX_DIR={quoted}",
        '  export KUBECONFIG="$SANDBOX_DIR/kubeconfig" PATH="$SANDBOX_DIR/bin:$PATH"',
        "",
        "Three things to try, while you watch the page:",
        "",
        '  kubectl apply -f "$SANDBOX_DIR/examples/example-3.yaml"',
        f"  superpod-sim do {_a_fault(sandbox)} for=2m",
        "  superpod status",
        "",
        "Ctrl-C ends the sandbox, and discards the cluster.",
    ]
    return "\n".join(lines)


def _a_fault(sandbox: Sandbox) -> str:
    """Give a step that suits the scenario's nodes."""
    domains = [(spec, nodes) for _, spec, nodes in sandbox.scenario.domains() if nodes]
    for spec, (first, *others) in domains:
        if others and not (spec.clos or spec.ai):
            return f"cut-link nodes={first.name},{others[0].name}"
    return f"lose-node node={domains[0][1][0].name}" if domains else "api fault=restart"
