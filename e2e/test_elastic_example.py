"""examples/elastic/ with real Volcano and PyTorch. `nox -s torch` runs it."""

import os
import re
import signal
from pathlib import Path

import pytest

from e2e.local_pods import LocalPods
from e2e.training import Training
from simulator.cluster.training import jobs
from testing.backends.base import UnavailableError
from testing.volcano import EXAMPLES, example

pytestmark = [pytest.mark.torch, pytest.mark.volcano, pytest.mark.timeout(1200)]
STEPS, SAVE_EVERY = 1600, 200
ALONE = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "localhost", "MASTER_PORT": "23457"}
DIFFERENCE = """
import sys, torch
ours, theirs = (torch.load(path)["model"] for path in sys.argv[1:])
print("difference", max((ours[name] - theirs[name]).abs().max().item() for name in theirs))
"""


@pytest.fixture
def training(volcano):
    volcano.admit_jobs()
    volcano.site.start("elastic").wait_until_ready()
    with Training(volcano.site) as training:
        training.run_collector()
        training.rack("0", "a1 a2 a3 a4")
        volcano.site.reaches({"0": "a1 a2 a3 a4"})
        volcano.catch_up()
        yield training


@pytest.fixture
def pods(training, tmp_path):
    if not (programs := os.environ.get("TORCH_BIN")):
        raise UnavailableError("TORCH_BIN must name a folder with a python that has PyTorch")
    volumes = {"/code": EXAMPLES / "elastic", "/checkpoints": tmp_path}
    with LocalPods(training.site, Path(programs), volumes) as pods:
        yield pods


def submit(training):
    """As the guide does, with a volume for the claim."""
    claim, _ = example("elastic/job.yaml")
    disk = {"accessModes": claim["spec"]["accessModes"], "capacity": {"storage": "1Gi"}}
    disk["hostPath"] = {"path": "/checkpoints"}
    meta = {"name": "train-checkpoints"}
    training.cluster.apply(
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": meta, "spec": disk}
    )
    kubectl, code = training.cluster.kubectl, f"--from-file={EXAMPLES}/elastic/train.py"
    made = ("configmap/train-code", "pvc/train-checkpoints", "pv/train-checkpoints")
    training.callback(kubectl, "delete", "-ndefault", *made, "--wait=false")
    kubectl("create", "configmap", "-ndefault", "train-code", code)
    kubectl("apply", "-ndefault", "-f", EXAMPLES / "elastic/job.yaml")


def summary(master):
    """The number of processes, the step after which it started, and the last step it saved."""
    size, first = re.search(r"rank 0 of (\d+) starts after step (\d+)", master.log).groups()
    return int(size), int(first), int(re.findall(r"saved step (\d+)", master.log)[-1])


def test_it_resumes_at_each_size_and_ends_with_the_weights_of_one_run(training, pods, tmp_path):
    def pause_after_a_checkpoint(run):
        """Otherwise it would finish before the cluster has acted. SIGTERM ends the pause."""
        pods.run_until(lambda: len(masters) > run and "saved step" in masters[run].log)
        masters[run].popen.send_signal(signal.SIGSTOP)

    masters = pods.processes["train-master-0"] = []
    submit(training)
    pause_after_a_checkpoint(0)
    training.break_npus("a2", 3)
    pause_after_a_checkpoint(1)
    pods.processes["train-worker-0"][-1].kill()
    pause_after_a_checkpoint(2)
    training.break_npus("a2")
    pods.run_until(lambda: (job := training.job()) and jobs.phase_of(job) == "Completed")

    sizes, firsts, lasts = zip(*map(summary, masters), strict=True)
    print(f"sizes {sizes}, started after {firsts}, stopped after {lasts}")
    assert sizes == (4, 2, 2, 4)
    assert firsts == (0, *lasts[:-1])
    assert all(first < last for first, last in zip(firsts, lasts, strict=True))
    assert lasts[-1] == STEPS
    # The resizes end it by SIGTERM, and it saves once more. After a crash it cannot.
    assert [master.popen.returncode for master in masters] == [143, 1, 143, 0]
    assert [master.log.count("saved step") > 1 for master in masters[::2]] == [True, True]
    assert lasts[1] % SAVE_EVERY == 0

    program, whole = EXAMPLES / "elastic/train.py", tmp_path / "whole.pt"
    assert pods.run(["python", program, whole, STEPS], "whole", **ALONE).popen.wait() == 0
    compare = pods.run(["python", "-c", DIFFERENCE, tmp_path / "train.pt", whole], "compare")
    assert float(compare.logs(r"difference (.+)\n")[1]) < 1e-9
