"""A kubelet that runs each pod's command as a process of this machine."""

import contextlib
import signal
import time

import kubernetes
import msgspec

from simulator.workloads import pod_status
from simulator.workloads.objects import Pod, timestamp
from testing.backends.base import require_programs
from testing.processes import Process, wait_for

_NETWORK = 'ip link set lo up && mount --bind "$0" /etc/hosts && echo up && exec sleep infinity'


class LocalPods(contextlib.ExitStack):
    """The processes share a network that has only loopback, where the pods' names lead to it.

    `volumes` gives the folder that takes the place of each mount path in a command.
    """

    def __init__(self, site, programs, volumes):
        super().__init__()
        require_programs("unshare", "nsenter", "ip")
        self.site, self._programs, self._volumes = site, programs, volumes
        self.processes = {}
        """By the pod's name, oldest first."""
        self._by_uid = {}
        self._hosts = site.folder / "hosts"
        self._hosts.write_text("127.0.0.1 localhost\n")
        unshare = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", _NETWORK]
        self._network = Process([*unshare, self._hosts], site.folder / "network.log")
        self.callback(self._network.stop)
        self._network.logs("^up")

    def run(self, command, name, **variables):
        enter = ["nsenter", f"--target={self._network.popen.pid}", "--user", "--net", "--mount"]
        process = Process(
            [*enter, "--preserve-credentials", self._programs / command[0], *command[1:]],
            self.site.folder / f"{name}.log",
            **variables,
            GLOO_SOCKET_IFNAME="lo",
            OMP_NUM_THREADS="1",
        )
        self.callback(lambda: print(f"--- {name}\n{process.log}"))
        self.callback(process.kill)
        return process

    def run_until(self, condition):
        return wait_for(lambda: self._sync() or condition(), 600)

    def _sync(self):
        listed = self.site.core.list_namespaced_pod("default", _preload_content=False)
        pods = [
            pod for pod in msgspec.json.decode(listed.data)["items"] if "nodeName" in pod["spec"]
        ]
        # Here and in a cluster's DNS, a pod has a name only if it has a subdomain.
        for spec in (pod["spec"] for pod in pods if "subdomain" in pod["spec"]):
            if (line := "127.0.0.1 {hostname}.{subdomain}\n".format(**spec)) not in self._names():
                with self._hosts.open("a") as hosts:
                    hosts.write(line)
        for pod in pods:
            try:
                self._tend(pod)
            except kubernetes.client.ApiException as error:
                if error.status not in (404, 409, 422):
                    raise

    def _names(self):
        return self._hosts.read_text()

    def _tend(self, whole):
        pod, now = msgspec.convert(whole, Pod), timestamp(time.time())
        name, uid, process = pod.metadata.name, pod.metadata.uid, self._by_uid.get(pod.metadata.uid)
        if process and process.popen.poll() is None and pod.metadata.deletion_timestamp:
            if not process.stopped:
                process.stopped = True
                process.popen.terminate()
                process.popen.send_signal(signal.SIGCONT)
        elif process and process.popen.returncode is not None and not pod.ended:
            code = process.popen.returncode
            self._report(pod, pod_status.ended(pod, code if code >= 0 else 128 - code, now))
        elif pod.metadata.deletion_timestamp:
            now_and_this = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
            self.site.core.delete_namespaced_pod(name, "default", body=now_and_this)
        elif pod.status.phase == "Pending":
            if not process:
                self._by_uid[uid] = self._start(name, *whole["spec"]["containers"])
                self.processes.setdefault(name, []).append(self._by_uid[uid])
            self._report(pod, pod_status.started(pod, now, "127.0.0.1", "127.0.0.1"))

    def _start(self, name, container):
        command = container["command"]
        for path in {
            mount["mountPath"] for mount in container["volumeMounts"]
        } & self._volumes.keys():
            command = [word.replace(path, str(self._volumes[path])) for word in command]
        variables = {entry["name"]: self._value_of(entry) for entry in container["env"]}
        return self.run(command, f"{name}-{len(self._by_uid)}", **variables)

    def _value_of(self, entry):
        if not (source := entry.get("valueFrom", {}).get("configMapKeyRef")):
            return entry["value"]
        configmap = self.site.core.read_namespaced_config_map(source["name"], "default")
        return configmap.data[source["key"]]

    def _report(self, pod, status):
        change = {"metadata": {"uid": pod.metadata.uid}, "status": status}
        self.site.core.patch_namespaced_pod_status(pod.metadata.name, "default", change)
