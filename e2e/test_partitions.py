"""The examples of docs/guides/partitions.md with Volcano, and that its stand-in agrees."""

import re
import shlex

import pytest
import yaml

from e2e.diagnosis import doctor
from e2e.gangs import (
    HARD,
    add_racks,
    arrange,
    group,
    homes,
    job_homes,
    partitioned_job,
    policy,
    waits,
    without_racks,
    workers,
)
from testing.backends.base import ROOT
from testing.processes import wait_for
from testing.volcano import example
from testing.workloads import REAL, STAND_IN, against

GUIDE = (ROOT / "docs/guides/partitions.md").read_text()
OF_TASK, OF_JOB, OF_GROUP = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", GUIDE, re.DOTALL))
APPLY, SHOW, MOVE = (shlex.split(line)[1:] for line in re.findall(r"(?m)^kubectl .*", GUIDE))
contract = against(REAL, STAND_IN)


def about_gangs(site):
    return [f for f in doctor(site) if f["object"].startswith(("PodGroup/", "Job/"))]


@contract
def test_the_example_lands_with_each_partition_in_one_superpod(volcano):
    site = volcano.site
    assert OF_TASK.items() <= example("partitioned-job.yaml")[0]["spec"]["tasks"][0].items()
    arrange(volcano, a=9, b=3, c=8)
    site.kubectl(*APPLY[:-1], ROOT / APPLY[-1], "-ndefault")
    assert job_homes(volcano, 16) in ("a" * 8 + "c" * 8, "c" * 8 + "a" * 8)
    rows = [line.split() for line in site.kubectl(*SHOW, "-ndefault").splitlines()[1:]]
    assert {row[0]: row[-1] for row in rows} == {
        f"train-worker-{n}": f"{n // 8}" for n in range(16)
    }
    assert about_gangs(site) == []


@against(REAL)
def test_one_partition_moves_while_the_other_stays(volcano):
    arrange(volcano, a=2, b=2)
    volcano.cluster.apply(partitioned_job(2))
    before = job_homes(volcano, 4)
    arrange(volcano, c=2)
    volcano.site.kubectl("cordon", f"{before[0]}1")
    volcano.catch_up()
    volcano.site.kubectl(*MOVE, "-ndefault")
    assert job_homes(volcano, 4) == "cc" + before[2:]


@pytest.mark.parametrize(
    "topology", [OF_JOB["networkTopology"], {"highestTierName": "rack"}, {"mode": "soft"}], ids=str
)
@against(REAL)
def test_the_whole_job_stays_in_one_rack(volcano, request, topology):
    request.addfinalizer(lambda: without_racks(volcano.site))
    arrange(volcano, a=3, b=1, c=2, d=2, e=2)
    add_racks(volcano, r1="ab", r2="cd", r3="e")
    volcano.cluster.apply(partitioned_job(2, topology=topology))
    assert job_homes(volcano, 4) in ("ccdd", "ddcc")
    assert about_gangs(volcano.site) == []


@against(REAL)
def test_with_min_partitions_it_starts_with_those_that_fit(volcano):
    arrange(volcano, a=3, b=1)
    volcano.cluster.apply(partitioned_job(2, minPartitions=1))
    wait_for(lambda: sum(map(bool, volcano.placement("train").values())) == 2)
    volcano.catch_up()
    assert [node[0] for node in volcano.placement("train").values() if node] == ["a", "a"]


@against(REAL)
def test_the_sub_groups_of_a_podgroup_land_alike(volcano):
    arrange(volcano, a=9, b=3, c=8)
    volcano.cluster.apply(group(16, None, **OF_GROUP), *workers(16, 8))
    assert homes(volcano) in ("a" * 8 + "c" * 8, "c" * 8 + "a" * 8)


@contract
def test_min_sub_groups_holds_a_gang_back_that_has_its_members(volcano):
    arrange(volcano, a=3, b=1)
    volcano.cluster.apply(group(2, None, subGroupPolicy=policy(2, minSubGroups=2)), *workers(4, 2))
    assert waits(volcano)


@against(REAL)
def test_tier_1_for_the_whole_job_leaves_it_waiting(volcano):
    arrange(volcano, a=2, b=2)
    volcano.cluster.apply(group(4, HARD, subGroupPolicy=policy(2)), *workers(4, 2))
    assert waits(volcano)
