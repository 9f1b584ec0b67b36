"""Plant one realistic bug at a time in a copy of the product, and see that a campaign catches it.

Usage: python tools/mutants.py [NAME ...]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
RUNS = 800


class Mutant(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str


MUTANTS = [
    Mutant(
        "add-before-remove",
        "controller/plan/hypernodes.py",
        "nodes = [m for m in members if m.name not in held_back]",
        "nodes, waiting = members, False",
    ),
    Mutant(
        "prune-before-sync",
        "controller/caches.py",
        "return self.nodes.current and self.reports.current",
        "return True",
    ),
    Mutant(
        "no-relist-on-410",
        "kube/informer.py",
        "                raise status_error(event.object)\n",
        "                return\n",
    ),
    Mutant(
        "relist-keeps-deleted-objects",
        "kube/store.py",
        "            self._follow(name, None, version)\n",
        "            pass\n",
    ),
    Mutant(
        "silent-watch-trusted-for-ever",
        "kube/informer.py",
        "_WATCH_GRACE = 5.0",
        "_WATCH_GRACE = 1e6",
    ),
    Mutant(
        "watch-resumed-after-restore",
        "kube/informer.py",
        "self._must_list |= error.status != 429 or self.state is State.FAILING",
        "self._must_list |= error.status not in (0, 429)",
    ),
    Mutant(
        "no-lease-by-default",
        "kube/settings.py",
        "leader_elect: bool = True",
        "leader_elect: bool = False",
    ),
    Mutant(
        "lease-of-own-namespace-only",
        "kube/lease.py",
        "            if namespace != own:\n",
        "            if False:\n",
    ),
    Mutant(
        "unset-linkage-is-off",
        "controller/caches.py",
        "Choices(settings.hypernode_enabled,",
        "Choices(bool(settings.hypernode_enabled),",
    ),
    Mutant(
        "child-deleted-under-parent",
        "controller/reconciler.py",
        "self._writer.at_stake(write) - checked",
        "set[str]()",
    ),
    Mutant(
        "vacant-child-keeps-its-nodes",
        "controller/plan/hypernodes.py",
        "    return _set_members(snapshot, name, [])",
        "    return None",
    ),
    Mutant(
        "debounce-restarts",
        "runtime/debounce.py",
        "        if self._timer is None:\n",
        "        if self._timer is None or not self._timer.cancel():\n",
    ),
    Mutant(
        "label-waits-for-resync",
        "controller/caches.py",
        "        node.id_labels,\n",
        "",
    ),
    Mutant(
        "inverted-urma-health",
        "ubse/records.py",
        "return self.state == 0",
        "return self.state != 0",
    ),
    Mutant(
        "stale-report-drops-member",
        "topology/membership/placement.py",
        "starts afresh.\n        return kept\n",
        "starts afresh.\n        return None\n",
    ),
    Mutant(
        "zero-id-moves-at-once",
        "topology/membership/placement.py",
        "if reported not in NO_ID:",
        "if reported:",
    ),
    Mutant(
        "restart-forgets-holds",
        "controller/reconciler.py",
        "Membership(self._settings.stale_after, recalled)",
        "Membership(self._settings.stale_after)",
    ),
    Mutant(
        "foreign-hypernode-adopted",
        "controller/plan/hypernodes.py",
        " and wanted and foreign_mark(meta) is None",
        " and wanted",
    ),
    Mutant(
        "swap-deletes-and-recreates",
        "controller/plan/hypernodes.py",
        "    if (waiting and not must_remove)",
        "    if stored and not nodes:\n"
        "        return HyperNodeStep(_retire(snapshot, stored), held_back, waiting)\n"
        "    if (waiting and not must_remove)",
    ),
    Mutant(
        "lost-reply-taken-for-failure",
        "controller/writer.py",
        "if error.outdated or not error.refused:",
        "if error.outdated:",
    ),
    Mutant(
        "rewrites-pruned-tier-name",
        "controller/plan/hypernodes.py",
        " or (stored.spec == pruned and not snapshot.stores_tier_name)",
        "",
    ),
    Mutant(
        "deposed-leader-goes-on",
        "kube/lease.py",
        "_RENEW_DEADLINE = 10.0",
        "_RENEW_DEADLINE = 100.0",
    ),
    Mutant(
        "empty-node-list-believed",
        "ubse/domain.py",
        "    def _check_joined(self, slots: list[int], what: str) -> None:\n",
        "    def _check_joined(self, slots: list[int], what: str) -> None:\n        return\n",
    ),
    Mutant(
        "peers-regions-counted-as-own",
        "exporter/page.py",
        "region.in_use and region.export_node.slot_id == slot_id",
        "region.in_use",
    ),
    Mutant(
        "dead-node-keeps-its-listed-links",
        "ubse/domain.py",
        "if both[:3] in up or both[3:] in up]",
        "if link not in whole]",
    ),
    Mutant(
        "dead-node-named-in-every-pair",
        "topology/fabric/model.py",
        "if cut_off.isdisjoint(pair):",
        "if pair:",
    ),
    Mutant(
        "dead-daemon-passes-for-healthy",
        "topology/fabric/model.py",
        "            *self._offline_nodes(),\n",
        "",
    ),
    Mutant(
        "one-cable-of-two-is-enough",
        "ubse/domain.py",
        "_down_links(working, listed, _earlier_links(before, peers, offline))",
        "_down_links(working, listed, [])",
    ),
    Mutant(
        "clos-taken-for-a-mesh",
        "ubse/domain.py",
        "    def _as_clos(self) -> None:\n",
        "    def _as_clos(self) -> None:\n        alone = frozenset([self._before.identity])\n"
        "        self.reading.topology = replace(\n"
        "            self._before, peers=alone, links=(), offline_slots=()\n        )\n"
        "        return\n",
    ),
    Mutant(
        "frozen-clos-memory-believed",
        "agent/sampler.py",
        'if mode == "mesh" else None',
        "if mode else None",
    ),
    Mutant(
        "ai-mode-taken-for-a-failure",
        "agent/sampler.py",
        "if await in_ai_mode(self._ubse, error):",
        "if False:",
    ),
    Mutant(
        "mindcluster-id-ignored",
        "topology/membership/placement.py",
        "if server.mindcluster_id and server.reported_id in NO_ID:",
        "if False:",
    ),
    Mutant(
        "isolated-node-is-a-second-domain",
        "topology/fabric/domains.py",
        "None if server.name in apart else _domain_for(server, domains, directory)",
        "None",
    ),
    Mutant(
        "no-id-means-no-superpod",
        "topology/membership/regrouping.py",
        "return placement is None or (",
        "return placement is not None and (",
    ),
    Mutant(
        "racks-with-one-id-stay-together",
        "topology/membership/meshes.py",
        "if mesh.peers & other.peers:",
        "if mesh.peers:",
    ),
    Mutant(
        "slots-compared-across-racks",
        "topology/fabric/domains.py",
        "if len(d.online & view.online) > 1",
        "if d.online",
    ),
    Mutant(
        "server-without-a-node-overlooked",
        "topology/fabric/model.py",
        "            *self._missing_servers(known_hosts),\n",
        "",
    ),
    Mutant(
        "age-by-the-nodes-clock",
        "api/matrixmetric.py",
        "time = max(times, default=self.spec.read_at)",
        "time = self.spec.read_at",
    ),
    Mutant(
        "age-by-the-controllers-clock",
        "kube/manager.py",
        "env = replace(env, now=api.now)",
        "env",
    ),
    Mutant(
        "exporter-ignores-the-hardware-id",
        "exporter/daemon.py",
        "return node.label, node.output_label",
        "return (node.label,)",
    ),
    Mutant(
        "election-reported-as-a-fault",
        "agent/confirmation.py",
        "if not news or due",
        "if True or due",
    ),
    Mutant(
        "job-deleted-before-its-record",
        "elastic/resize/preflight.py",
        "await client.save_record(record, over)",
        "await client.delete_job(live); await client.save_record(record, over)",
    ),
    Mutant(
        "restart-drops-a-begun-resize",
        "elastic/resize/resizer.py",
        "if not committed:",
        "if not committed or not self._since:",
    ),
    Mutant(
        "deleted-job-comes-back",
        "elastic/resize/resizer.py",
        "if not committed:",
        "if False:",
    ),
    Mutant(
        "dependents-go-with-the-old-job",
        "elastic/resize/resizer.py",
        "live = await client.mark(live)\n            await self._hold(stored, found)",
        "live = await client.mark(live)",
    ),
    Mutant(
        "stopped-job-never-resumed",
        "elastic/kinds/volcano_job.py",
        '"Pending" if stopped else phase',
        "phase",
    ),
    Mutant(
        "pods-forced-at-once",
        "elastic/resize/resizer.py",
        'left = grace - self._waited("grace")',
        "left = 0",
    ),
    Mutant(
        "min-available-kept",
        "elastic/jobs/replacement.py",
        "min(parent[key], most)",
        "parent[key]",
    ),
    Mutant(
        "podgroup-not-held",
        "elastic/resize/resizer.py",
        "await self._client.podgroup(record.key, record.uid).hold()",
        "pass",
    ),
    Mutant(
        "master-not-counted",
        "elastic/jobs/replacement.py",
        "size.replicas - len(policy.masters)",
        "size.replicas",
    ),
    Mutant(
        "world-size-kept",
        "elastic/jobs/replacement.py",
        "policy.stated_sizes, size)",
        "{}, size)",
    ),
    Mutant(
        "min-resources-kept",
        "elastic/jobs/replacement.py",
        "if 0 < needed < stated:",
        "if False:",
    ),
    Mutant(
        "block-kept",
        "elastic/jobs/replacement.py",
        "policy.blocks.annotations_at(size))",
        "policy.blocks.annotations)",
    ),
    Mutant(
        "original-size-forgotten",
        "elastic/plan/planner.py",
        "policy_of(job, snapshot.records.get(key),",
        "policy_of(job, None,",
    ),
    Mutant(
        "scales-out-at-once",
        "elastic/plan/planner.py",
        "if due > now:",
        "if False:",
    ),
    Mutant(
        "never-shrinks",
        "elastic/plan/planner.py",
        "for size in policy.sizes if size <= policy.size]",
        "for size in policy.sizes if size == policy.size]",
    ),
    Mutant(
        "grows-only-to-full-size",
        "elastic/plan/planner.py",
        "for size in policy.sizes if size > policy.size]",
        "for size in policy.sizes[:1] if size > policy.size]",
    ),
    Mutant(
        "cut-link-not-quarantined",
        "topology/quarantine/causes.py",
        "if fault.reason == LINK_MISSING and fault.until is None:",
        "if fault.reason == LINK_MISSING and fault.until is None and not fault.nodes[1:]:",
    ),
    Mutant(
        "degraded-link-tainted",
        "topology/quarantine/causes.py",
        "if fault.reason == LINK_MISSING and fault.until is None:",
        'if fault.reason in (LINK_MISSING, "LinkDegraded") and fault.until is None:',
    ),
    Mutant(
        "offline-daemon-tainted",
        "topology/quarantine/causes.py",
        "if fault.reason == LINK_MISSING and fault.until is None:",
        'if fault.reason in (LINK_MISSING, "NodeOffline") and fault.until is None:',
    ),
    Mutant(
        "one-faulty-device-tainted",
        "topology/quarantine/causes.py",
        "return fabric.has_no_working_device(name) and",
        "return bool(fabric.faulty_devices(name)) and",
    ),
    Mutant(
        "dry-run-taints",
        "controller/plan/node_marks.py",
        'if mode == "on" and recorded',
        "if mode and recorded",
    ),
    Mutant(
        "exemption-ignored",
        "api/node.py",
        'self.metadata.annotations.quarantine == "never" or self.control_plane',
        "self.control_plane",
    ),
    Mutant(
        "limit-ignored",
        "topology/quarantine/records.py",
        '"Tainted" if room >= 0 else "HeldBack"',
        '"Tainted"',
    ),
    Mutant(
        "limit-off-by-one",
        "topology/quarantine/records.py",
        "if room >= 0 else",
        "if room >= -1 else",
    ),
    Mutant(
        "never-released",
        "topology/quarantine/records.py",
        "if now < release_at and self._stays_tainted(name)",
        "if self._stays_tainted(name)",
    ),
    Mutant(
        "others-taints-dropped",
        "controller/node_patches.py",
        "[taint for taint in node.spec.taints if not taint.is_ours]",
        "[]",
    ),
    Mutant(
        "taints-patched-without-version",
        "controller/node_patches.py",
        ', "resourceVersion": node.metadata.resource_version',
        "",
    ),
    Mutant(
        "conditions-replaced",
        "kube/api.py",
        "patch, STRATEGIC_MERGE_PATCH, name",
        "patch, MERGE_PATCH, name",
    ),
    Mutant(
        "dead-devices-not-quarantined",
        "topology/quarantine/causes.py",
        "causes = list(_dead_devices(fabric, shown, records, now))",
        "causes = []",
    ),
    Mutant(
        "taint-kept-outside-a-superpod",
        "controller/node_writer.py",
        "if off or superpod_id is None:",
        "if off:",
    ),
    Mutant(
        "taint-comes-too-late",
        "topology/quarantine/records.py",
        "self._now >= cause.since + self._policy.delay",
        "self._now >= cause.since + self._policy.delay + 200",
    ),
    Mutant(
        "parent-before-child",
        "controller/plan/parents.py",
        "if stored is None or not _stays(snapshot, stored) or not is_managed(snapshot, stored):",
        "if stored and not (_stays(snapshot, stored) and is_managed(snapshot, stored)):",
    ),
    Mutant(
        "child-joins-before-leaving",
        "controller/plan/parents.py",
        "return set(snapshot.parents.holders(child)) <= {parent}",
        "return not foreign_parents(snapshot, child)",
    ),
    Mutant(
        "group-deleted-under-our-parent",
        "controller/plan/parents.py",
        "named = snapshot.parents.holders(name)",
        "named = foreign_parents(snapshot, name)",
    ),
    Mutant(
        "leaf-deleted-under-our-parent",
        "controller/plan/hypernodes.py",
        "if not (snapshot.parents.holders(name) or",
        "if not (foreign_parents(snapshot, name) or",
    ),
    Mutant(
        "last-of-a-tier-deleted",
        "controller/plan/parents.py",
        "return spec.tier in numbers or spec.tier_name in names",
        "return False",
    ),
    Mutant(
        "tier-kept-by-number-only",
        "controller/plan/parents.py",
        "return spec.tier in numbers or spec.tier_name in names",
        "return spec.tier in numbers",
    ),
    Mutant(
        "tier-kept-by-name-only",
        "controller/plan/parents.py",
        "return spec.tier in numbers or spec.tier_name in names",
        "return spec.tier_name in names",
    ),
    Mutant(
        "last-of-a-tier-renamed",
        "controller/plan/parents.py",
        "return None if held or keeper in snapshot.hypernodes else keeper",
        "return None",
    ),
    Mutant(
        "last-two-of-a-tier-deleted",
        "controller/caches.py",
        "self.deleting.add(name)",
        "pass",
    ),
    Mutant(
        "cached-child-trusted",
        "controller/writer.py",
        "for name in sorted(names - {target.name}):",
        "for name in ():",
    ),
    Mutant(
        "cached-parents-trusted",
        "controller/writer.py",
        "for child in names.intersection(parent.child_names):",
        "for child in {target.name}.intersection(parent.child_names):",
    ),
    Mutant(
        "child-shared-with-foreign-parent",
        "controller/plan/parents.py",
        "return not foreign_parents(snapshot, child)",
        "return True",
    ),
    Mutant(
        "clusterd-ignored",
        "api/npu_health.py",
        "entry = self.shards.entry(kind, name)",
        "entry = None",
    ),
    Mutant(
        "leftovers-of-clusterd-believed",
        "api/npu_health.py",
        "reported = 0 if self.clusterd_runs else _last_version(own)",
        "reported = 0",
    ),
    Mutant(
        "sub-health-hits-nobody",
        "elastic/plan/pod_faults.py",
        "state.sub_healthy and policy.minds_sub_health:",
        "False:",
    ),
    Mutant(
        "allocatable-fault-is-room",
        "elastic/plan/avoidance.py",
        "if pool.ascend_plugin or not (resource and chips):",
        "if True:",
    ),
    Mutant(
        "lost-label-ungroups",
        "topology/tiers/labels.py",
        "elif found and value not in found:",
        "elif value not in found:",
    ),
    Mutant(
        "first-label-wins",
        "topology/tiers/labels.py",
        "if len(found) == 1:",
        "if found:",
    ),
    Mutant(
        "repeated-value-shares-a-name",
        "topology/tiers/grouping.py",
        "for name in names if name not in self._named)",
        "for name in names)",
    ),
    Mutant(
        "groups-forgotten-at-restart",
        "controller/tiers.py",
        "Grouping(caches.superpods.items.values())",
        "Grouping()",
    ),
    Mutant(
        "omitted-flag-removes-tiers",
        "controller/stored_choices.py",
        "return self._implied_tiers if stored is None else stored",
        "return ()",
    ),
    Mutant(
        "relabel-waits-for-resync",
        "controller/caches.py",
        "self.changes.relabelled.add(name)",
        "pass",
    ),
    Mutant(
        "grows-beyond-quota",
        "elastic/plan/quota.py",
        "if quota.metadata.namespace == claim.namespace:",
        "if False:",
    ),
]


def simulate(tree, folder, *args):
    """The exit status and the JSON of `superpod-sim`, run from that tree's code."""
    environment = os.environ | {"PYTHONPATH": str(tree)}
    command = [sys.executable, "-m", "simulator", *args, "--output=json"]
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=False)
    return done.returncode, json.loads(done.stdout)


def verdict(mutant, folder):
    """Caught means: the shrunk file fails with the bug, and passes without it."""
    tree = folder / "tree"
    for package in ("superpod", "simulator"):
        shutil.copytree(ROOT / package, tree / package)
    path = tree / "superpod" / mutant.file
    path.write_text(path.read_text().replace(mutant.right, mutant.wrong))
    _, campaign = simulate(tree, folder, "fuzz", f"--runs={RUNS}", "--seed=0", "--save=small.yaml")
    if not (failure := campaign["failure"]):
        return False, f"survived {RUNS} schedules"
    statuses = [simulate(code, folder, "run", "small.yaml")[0] for code in (tree, ROOT)]
    story = f"schedule {campaign['runs']}, {failure['invariant']}, {failure['steps']} steps"
    return statuses == [1, 0], f"{story}; replay exits with {statuses[0]}, unchanged {statuses[1]}"


def main(names):
    if unknown := set(names) - {mutant.name for mutant in MUTANTS}:
        sys.exit(f"no such mutant: {', '.join(sorted(unknown))}")
    missed = 0
    for mutant in (m for m in MUTANTS if m.name in names or not names):
        with tempfile.TemporaryDirectory() as folder:
            caught, story = verdict(mutant, Path(folder))
        missed += not caught
        print(f"{'caught' if caught else 'MISSED'}  {mutant.name:<30} {story}", flush=True)
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
