import msgspec
import pytest
import yaml

from superpod.api.kueue import HOSTNAME_LABEL, Kueue, ResourceFlavor, Topology
from superpod.api.names import FAULT_TAINT, OUTPUT_LABEL
from superpod.api.pod import Toleration
from superpod.export.kueue import export_kueue
from superpod.export.result import ExportError
from superpod.runtime.errors import UsageError
from testing import exports
from testing.exports import RACK, ZONE, kueue_objects, source

LOWEST = [OUTPUT_LABEL, HOSTNAME_LABEL]
TIERED = (2, "r1", "z1"), (2, "r1", "z2")


def objects(cluster, installed=None, **options):
    return list(yaml.safe_load_all(export_kueue(cluster, installed or Kueue(), **options).text))


def holding(topology, flavor):
    return Kueue(
        topologies={topology["metadata"]["name"]: msgspec.convert(topology, Topology)},
        flavors={flavor["metadata"]["name"]: msgspec.convert(flavor, ResourceFlavor)},
    )


@pytest.mark.parametrize(
    ("highest", "name", "levels"),
    [(None, "superpod-rack-zone", [ZONE, RACK]), (2, "superpod-rack", [RACK]), (1, "superpod", [])],
)
def test_the_widest_level_is_first_and_other_tiers_give_another_name(highest, name, levels):
    assert objects(source(*TIERED, highest_tier=highest)) == kueue_objects(name, levels + LOWEST)


def test_it_is_written_in_the_version_that_the_cluster_serves():
    assert objects(source(2), Kueue("v1beta1")) == kueue_objects("superpod", LOWEST, "v1beta1")


def test_tier_names_that_make_no_object_name_give_a_hash(monkeypatch):
    monkeypatch.setattr(exports, "TIERS", {"Rack_A": RACK})
    assert objects(source((2, "r1")))[0]["metadata"]["name"] == "superpod-76be6ed4"


def test_nodes_that_lack_a_level_are_named():
    cluster = source((2, "r1"), 2, nodes={"node1": {"labels": {HOSTNAME_LABEL: None}}})
    assert export_kueue(cluster, Kueue()).warnings == [
        f"Kueue leaves out 2 nodes without the label {RACK}: node3, node4",
        f"Kueue leaves out 1 node without the label {HOSTNAME_LABEL}: node1",
    ]


@pytest.mark.parametrize("value", ["y", "N", "1e3", "0o17", "007", "on", "1_000"])
def test_a_label_value_that_go_would_read_as_another_type_is_quoted(value):
    cluster = source(1, nodes={"node1": {"labels": {"pool": value}}})
    assert f"pool: '{value}'" in export_kueue(cluster, Kueue(), node_labels={"pool": value}).text


def test_what_is_installed_may_be_exported_again_but_not_changed():
    installed = holding(*kueue_objects("superpod", LOWEST))
    assert objects(source(2), installed) == kueue_objects("superpod", LOWEST)
    assert objects(source(*TIERED), installed)[0]["metadata"]["name"] == "superpod-rack-zone"
    with pytest.raises(ExportError, match=r"Topology superpod has other levels.*--topology-name"):
        objects(source(*TIERED), installed, name="superpod")
    with pytest.raises(ExportError, match="ResourceFlavor superpod has other"):
        objects(source(2), installed, tolerations=[Toleration("npu", "Exists")])


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"tolerations": [Toleration(FAULT_TAINT, "Exists")]}, UsageError, "in quarantine"),
        ({"tolerations": [Toleration(FAULT_TAINT, value="UrmaFault")]}, UsageError, "quarantine"),
        ({"node_labels": dict.fromkeys("abcdefghi", "x")}, UsageError, "at most 8"),
        ({"node_labels": {"pool": "npu"}}, ExportError, "no member .* pool=npu"),
        ({"installed": Kueue(failure="500")}, ExportError, "cannot read Kueue's objects: 500"),
    ],
)
def test_a_flavor_that_cannot_work_is_refused(options, error, cause):
    with pytest.raises(error, match=cause):
        objects(source(2), **options)


def test_a_topology_that_kueue_would_refuse_or_find_empty_is_refused(monkeypatch):
    with pytest.raises(ExportError, match=f"no node to use.* {OUTPUT_LABEL}"):
        objects(source(1, nodes={"node1": {"labels": {OUTPUT_LABEL: None}}}))
    with pytest.raises(ExportError, match="no SuperPod with nodes"):
        source([])
    monkeypatch.setattr(exports, "TIERS", {"host": HOSTNAME_LABEL})
    with pytest.raises(ExportError, match="would be two levels"):
        objects(source((1, "node1")))
