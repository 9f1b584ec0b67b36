"""sysfs trees, written as kernels write them."""

import json
import os
import shutil
from pathlib import Path

from superpod.cpupin.cpulist import as_ranges

FIXTURES = Path(__file__).parents[2] / "fixtures/cpupin"
EXAMPLES = Path(__file__).parents[2] / "examples/cpupin"


def samples(pattern):
    """Public files under the folder that CPUPIN_SAMPLES names, if it is set."""
    if not (folder := os.environ.get("CPUPIN_SAMPLES")):
        return []
    paths = sorted(Path(folder).glob(pattern))
    assert paths, f"CPUPIN_SAMPLES={folder} holds no {pattern}"
    return paths


def unpack(dump, root):
    for name, content in json.loads(dump.read_text()).items():
        write(root / name.removeprefix("sys/"), content)
    return root


def write(path, content):
    """In one step, as a running plugin may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_text(content)
    draft.replace(path)


class Machine:
    """Sibling threads are numbered as on x86: first every core's first thread."""

    def __init__(self, root, packages=(0, 1), nodes=(0, 1), cores=4, threads=2, **style):
        self.root, self.system = root, root / "devices/system"
        self.style = {"cluster": None, "masks": False, "end": "\n", "l3_index": 3} | style
        count = len(nodes) * cores
        self.nodes = nodes
        self.cpus = {
            core + thread * count: {
                "core": core,
                "cluster": core // (self.style["cluster"] or 1),
                "node": nodes[core // cores],
                "package": packages[core * len(packages) // count],
                "core_id": core % (count // len(packages)) * 2,
            }
            for core in range(count)
            for thread in range(threads)
        }
        self.set_offline()

    def set_offline(self, *offline):
        online = {cpu: place for cpu, place in self.cpus.items() if cpu not in offline}

        def sharing(cpu, part):
            return [other for other in online if online[other][part] == online[cpu][part]]

        for cpu in self.cpus:
            folder = self.system / f"cpu/cpu{cpu}"
            write(folder / "online", f"{int(cpu in online)}\n")
            if cpu not in online:
                shutil.rmtree(folder / "topology", ignore_errors=True)
                continue
            write(folder / "topology/physical_package_id", f"{online[cpu]['package']}\n")
            write(folder / "topology/core_id", f"{online[cpu]['core_id']}\n")
            write(folder / "topology/die_id", "-1\n")
            self._set(folder / "topology", "core_cpus_list thread_siblings", sharing(cpu, "core"))
            if self.style["cluster"]:
                names = "cluster_cpus_list cluster_cpus"
                self._set(folder / "topology", names, sharing(cpu, "cluster"))
            if (index := self.style["l3_index"]) is not None:
                cache = folder / f"cache/index{index}"
                write(cache / "level", "3\n")
                self._set(cache, "shared_cpu_list shared_cpu_map", sharing(cpu, "node"))
        for node in self.nodes:
            self.add_node(node, [cpu for cpu in self.cpus if self.cpus[cpu]["node"] == node])
        if not self.style["masks"]:
            write(self.system / "cpu/online", as_ranges(online) + "\n")

    def add_node(self, number, cpus=(), remote=False):
        self._set(self.system / f"node/node{number}", "cpulist cpumap", cpus)
        if remote:
            write(self.system / f"node/node{number}/remote", "1\n")

    def _set(self, folder, names, cpus):
        digits = f"{sum(1 << cpu for cpu in cpus):064x}"
        mask = ",".join(digits[start : start + 8] for start in range(0, 64, 8))
        text = mask if self.style["masks"] else as_ranges(cpus)
        write(folder / names.split()[self.style["masks"]], text + self.style["end"])


def kunpeng(root, cores=8):
    """Four NUMA nodes on two sockets with odd ids, clusters of four, and no SMT."""
    return Machine(root, (36, 8442), (0, 1, 2, 3), cores, threads=1, cluster=4, end="\n\0")
