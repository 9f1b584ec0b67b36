"""A simulated cluster with NPUs, Jobs and what runs them."""

import asyncio

from simulator.cluster.nodes import node_object, set_ready
from simulator.cluster.training import clusterd, devices, jobs
from simulator.cluster.training.admission_policy import guard_replacement
from simulator.cluster.training.volcano import Volcano
from simulator.hardware.fabric import Npu
from simulator.scenario.job_spec import JobSpec
from superpod.elastic.settings import ElasticSettings
from testing.rig import Rig, until

GRACE = 40


def plain(job):
    job["metadata"].pop("labels")


def break_urma(cluster, node, faulty=True):
    for device in list(cluster.fabric.servers[node].urma):
        cluster.fabric.set_urma(node, device, faulty=faulty)


def tolerate_everything(job):
    job["spec"]["tasks"][0]["template"]["spec"]["tolerations"] = [{"operator": "Exists"}]


class TrainingCluster(Rig):
    def __init__(self):
        super().__init__()
        self.install_gang_crds()
        self.install_crd("elasticrecords")
        self.storage.delete_admission = guard_replacement
        self.volcano = Volcano(self, GRACE)
        devices.put(self.storage, devices.grace_configmap(GRACE, ascend_plugin=True))
        self.topology = self.controller(debounce=0.0)

    def without_plugin(self):
        self.volcano.has_plugin = False
        devices.put(self.storage, devices.grace_configmap(GRACE))

    def rack(self, label, nodes, agents=False):
        self.fabric.add_domain(label, None)
        for name in nodes.split():
            server = self.hardware.add(name, label)
            server.npus += [Npu() for _ in range(8)]
            self.storage.create("nodes", node_object(server, label))
            if agents:
                self.agent(name)

    def elastic(self, **settings):
        return self.start_elastic(ElasticSettings(**{"leader_elect": False} | settings))

    def submit(self, replicas, name="train", edit=lambda job: None, **spec):
        job = JobSpec(name=name, replicas=replicas, **spec).manifest()
        edit(job)
        if jobs.plural_of(job) not in self.storage.collections:
            self.install_crd(jobs.plural_of(job))
        return self.storage.create(jobs.plural_of(job), job)

    async def running(self, nodes="a1 a2 a3 a4", replicas=4, settings=None, **job):
        """One SuperPod, the controller, and a Job that runs. Returns the controller's name."""
        self.rack("a", nodes)
        self.submit(replicas, **job)
        name = self.elastic(**settings or {})
        await self.runs(replicas, job.get("npus", 8))
        await asyncio.sleep(10)
        return name

    def npu(self, node, fault, *chips, level=None):
        server = self.fabric.servers[node]
        for chip in chips or [3]:
            server.npus[chip].fault, server.npus[chip].level = fault, level
        devices.publish(self.storage, server)
        clusterd.publish(self.storage, self.fabric)

    def power(self, node, on):
        self.hardware.set_power(node, on=on)
        self.storage.edit("nodes", node, lambda obj: set_ready(obj, ready=on), status=True)

    def node_info(self, node, inner):
        text = inner if isinstance(inner, str) else devices.sealed("NodeInfo", inner)
        name = f"mindx-dl-nodeinfo-{node}"
        devices.put(self.storage, devices.configmap("mindx-dl", name, {"NodeInfo": text}))

    def job(self, name="train"):
        return jobs.all_jobs(self.storage).get(jobs.job_key(name))

    async def runs(self, replicas, npus=8, name="train", within=120.0):
        def so():
            job = self.job(name)
            return job and (jobs.phase_of(job), jobs.size_of(job)) == ("Running", (replicas, npus))

        return await until(so, within)

    def nodes_of(self, name="train"):
        return " ".join(sorted(map(jobs.node_of, jobs.pods_of(self.storage, self.job(name)))))

    def sizes(self, name="train"):
        """Of each Job that has had the name."""
        made = (
            c.new
            for c in self.history
            if c.plural in jobs.PLURALS and c.name == f"default/{name}" and not c.old
        )
        return ["{}x{}".format(*jobs.size_of(job)) for job in made]

    def records(self):
        return {name: stored["spec"] for name, stored in self.all("elasticrecords").items()}

    def said(self, reason, name="train"):
        events = (c.new for c in self.history if c.plural == "events" and c.new)
        return [
            e["message"]
            for e in events
            if (e["reason"], e["involvedObject"]["name"]) == (reason, name)
        ]

    async def says(self, reason, name="train", within=120.0):
        await until(lambda: self.said(reason, name), within)
        return self.said(reason, name)[-1]

    def on_write(self, number, action):
        """Right after that many more writes of the elastic controller, before the reply."""
        left = [number]

        def count(change):
            if change.actor.startswith("elastic") and change.plural not in ("events", "leases"):
                left[0] -= 1
                if left[0] == 0:
                    action(change)

        self.storage.observers.append(count)
        return left
