"""What a test can ask for with a marker, and which backend offers it."""

FEATURES = {
    "kubelet": "a real node that runs pods",
    "own_kubelet": "a kubelet that shares the tests' files, and that they may reconfigure",
    "control_plane": "an API server that tests may restart and audit",
    "no_kubelet": "a cluster without real nodes or controllers",
    "volcano": "Volcano's scheduler and controllers",
    "ascend_operator": "MindCluster's Ascend Operator",
    "kueue": "Kueue's manager",
    "slurm": "Slurm's controller",
    "aarch64": "the arm64 image, and qemu to run it",
    "torch": "PyTorch",
}
# Each of these has a nox session of its name, and the session e2e leaves its tests out.
OWN_SESSIONS = {"aarch64", "torch"}
OFFERED = {
    "local": {
        "control_plane",
        "no_kubelet",
        "volcano",
        "ascend_operator",
        "kueue",
        "slurm",
        *OWN_SESSIONS,
    },
    "node": {"control_plane", "kubelet", "own_kubelet", "volcano"},
    "kind": {"kubelet", "volcano"},
}
