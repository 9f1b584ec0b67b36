"""Stands in for Volcano's controller of Jobs."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import msgspec

from simulator.cluster.apiserver.collection import Json
from simulator.workloads import job_objects, job_phases, omissions
from simulator.workloads.client import Client
from simulator.workloads.job_phases import PodEvent, phase_of
from simulator.workloads.objects import (
    COMMANDS,
    JOBS,
    PODGROUPS,
    PODS,
    Command,
    Document,
    Pod,
    PodGroup,
    timestamp,
)
from superpod.kube.transport import ApiError

# A large Job gets its pods over several passes, so that other work goes on meanwhile.
_PODS_AT_ONCE = 64


class JobController:
    def __init__(self, client: Client, groups: Mapping[str, PodGroup]) -> None:
        self._client = client
        self._groups = groups
        self._jobs = client.watch(JOBS)
        self._commands = client.watch(COMMANDS)
        self._events = defaultdict[str, list[PodEvent]](list)
        """These events have yet to be held against the policies of the Job with each uid."""
        self._deleted = set[str]()
        """We have deleted the pods with these uids, so their end sets off no policy."""
        self._obeyed = set[str]()
        self._hosts_for: dict[str, list[int]] = {}
        """The list of hosts of the Job with each uid is that for these numbers of replicas."""

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None or (owner := _job_uid(old)) is None:
            return
        if new is None or new.metadata.uid != old.metadata.uid:
            if old.metadata.uid not in self._deleted:
                self._events[owner].append(PodEvent("PodEvicted", old))
            self._deleted.discard(old.metadata.uid)
        elif new.ended and not old.ended and new.metadata.uid not in self._deleted:
            name = "PodFailed" if new.status.phase == "Failed" else "TaskCompleted"
            self._events[owner].append(PodEvent(name, new))

    async def sync(self, pods: Mapping[str, Pod]) -> None:
        self._obeyed &= {command.metadata.uid for command in self._commands.values()}
        await self._client.for_each(self._commands.values(), self._obey)
        jobs = [job for job in self._jobs.values() if not job.metadata.deletion_timestamp]
        for uid in self._events.keys() - {job.metadata.uid for job in jobs}:
            del self._events[uid]
            self._hosts_for.pop(uid, None)
        # The pods and their events are taken at one moment, so that each explains the other.
        events = {uid: list(waiting) for uid, waiting in self._events.items()}
        owned = defaultdict[str | None, list[Pod]](list)
        for pod in pods.values():
            owned[_job_uid(pod)].append(pod)

        async def sync_job(job: Document) -> None:
            uid = job.metadata.uid
            await self._sync_job(job, owned[uid], events.get(uid, []))

        await self._client.for_each(jobs, sync_job)

    async def _obey(self, command: Command) -> None:
        client, meta, target = self._client, command.metadata, command.target
        if target.get("kind") != JOBS.kind:
            omission = omissions.message("a Command whose target is not a Job")
            client.say(COMMANDS, meta, omissions.REASON, omission)
            return
        job = self._jobs.get(f"{meta.namespace}/{target.get('name')}")
        if job and not phase_of(job):
            return
        if job and meta.uid not in self._obeyed and command.action:
            if command.action in job_phases.PARTIAL_RESTARTS or not await self._act(
                job, command.action, "a Command"
            ):
                message = f"The Command {command.action} does nothing to a Job in {phase_of(job)}."
                client.say(JOBS, job.metadata, "CommandIgnored", message)
            self._obeyed.add(meta.uid)
        await client.delete(COMMANDS, meta)

    async def _act(self, job: Document, action: str, cause: str) -> bool:
        if (status := job_phases.after_action(job, action, self._now())) is None:
            return False
        await self._client.put_status(JOBS, job.metadata, status)
        message = f"{action} because of {cause}, with {status.get('retryCount', 0)} retries used"
        self._client.say(JOBS, job.metadata, "ExecuteAction", message, "Normal")
        return True

    async def _sync_job(self, job: Document, pods: list[Pod], events: list[PodEvent]) -> None:
        client, meta, phase = self._client, job.metadata, phase_of(job)
        for omission in omissions.of_job(job):
            client.say(JOBS, meta, omissions.REASON, omissions.message(omission))
        acted = bool(events) and await self._apply_policies(job, pods, events)
        del self._events[meta.uid][: len(events)]
        if acted:
            return
        controlled = job.status.get("controlledResources", {})
        if phase in job_phases.ACTIVE:
            controlled = await self._start(job, pods, controlled)
        elif phase == "Restarting" and job_phases.has_retries_left(job):
            await self._stop(job, [pod for pod in pods if job_phases.is_outdated(job, pod)])
            controlled = {}
        elif phase:
            await self._stop(job, [pod for pod in pods if not pod.ended])
            controlled = {}
        status = job_phases.observed(job, pods, self._now())
        status = {key: value for key, value in status.items() if key != "controlledResources"}
        status |= {"controlledResources": controlled} if controlled else {}
        if status != job.status:
            await client.put_status(JOBS, meta, status)
        elif phase in job_phases.FINISHED and self._has_expired(job):
            await client.delete(JOBS, meta)

    async def _apply_policies(self, job: Document, pods: list[Pod], events: list[PodEvent]) -> bool:
        """Take the action for the first event that has one. Partial restarts count as one retry."""
        due = [(e, action) for e in events if (action := job_phases.action_for(job, e, pods))]
        due.sort(key=lambda pair: pair[1] in job_phases.PARTIAL_RESTARTS)
        if not due:
            return False
        event, action = due[0]
        cause = f"{event.name} of {event.pod.metadata.name}"
        partial = action in job_phases.PARTIAL_RESTARTS
        acted = await self._act(job, action, cause)
        if partial and (acted or phase_of(job) == "Restarting"):
            for event, action in due:
                await self._delete(job_phases.restarted_by(action, event.pod, pods))
        return acted

    async def _start(self, job: Document, pods: list[Pod], controlled: Json) -> Json:
        """Make what an active Job lacks, and return the record of its plugins' objects."""
        try:
            group = await self._keep_group(job)
            if group.status.phase in ("", "Pending"):
                return controlled
            sizes = [task["replicas"] for task in job_objects.tasks_of(job)]
            wanted = {f"plugin-{name}": name for name in job.spec.get("plugins", {})}
            if (controlled, self._hosts_for.get(job.metadata.uid)) != (wanted, sizes):
                await self._make_plugin_objects(job)
                self._hosts_for[job.metadata.uid] = sizes
            controlled = wanted
            await self._keep_pods(job, pods)
        except msgspec.ValidationError as error:
            self._client.say(JOBS, job.metadata, "FailedCreate", f"A task is malformed: {error}")
        except ApiError as error:
            if not error.denied:
                raise
            self._client.say(JOBS, job.metadata, "FailedCreate", str(error))
        return controlled

    async def _keep_group(self, job: Document) -> PodGroup:
        wanted = job_objects.podgroup(job)
        if (group := self._group_of(job)) is None:
            return await self._client.create(PODGROUPS, wanted)
        stored = {
            "minMember": group.spec.min_member,
            "minTaskMember": group.spec.min_task_member,
            "minResources": group.spec.min_resources,
        }
        if (sizes := {key: wanted["spec"][key] for key in stored}) == stored:
            return group
        for key in ("minTaskMember", "minResources"):
            sizes[key] = dict.fromkeys(msgspec.convert(stored[key], dict[str, object])) | sizes[key]
        return await self._client.patch(PODGROUPS, group.metadata, {"spec": sizes})

    async def _keep_pods(self, job: Document, pods: list[Pod]) -> None:
        wanted = {
            job_objects.pod_name(job, task, index): (task, index)
            for task in job_objects.tasks_of(job)
            for index in range(min(task["replicas"], len(pods) + _PODS_AT_ONCE))
        }
        await self._delete([pod for pod in pods if _is_surplus(job, pod)])
        present = {pod.metadata.name for pod in pods}
        missing = (place for name, place in wanted.items() if name not in present)
        for task, index in itertools.islice(missing, _PODS_AT_ONCE):
            try:
                await self._client.create(PODS, job_objects.pod(job, task, index))
            except ApiError as error:
                # A pod of an earlier Job with this name may still be ending.
                if error.reason != "AlreadyExists":
                    raise

    async def _make_plugin_objects(self, job: Document) -> None:
        """Create the objects. One that exists already keeps the owner that it has."""
        for kind, body in job_objects.plugin_objects(job):
            try:
                await self._client.create(kind, body)
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
                if kind is job_objects.CONFIGMAPS:
                    local = replace(kind, namespace=job.metadata.namespace)
                    name = body["metadata"]["name"]
                    await self._client.api.patch(local, name, {"data": body["data"]})

    async def _stop(self, job: Document, pods: list[Pod]) -> None:
        await self._delete(pods)
        if group := self._group_of(job):
            await self._client.delete(PODGROUPS, group.metadata)
        made = job_objects.plugin_objects(job) if job.status.get("controlledResources") else ()
        for kind, body in made:
            local = replace(kind, namespace=job.metadata.namespace)
            if found := await self._client.api.get(local, body["metadata"]["name"]):
                await self._client.delete(kind, found.metadata)

    async def _delete(self, pods: list[Pod]) -> None:
        for meta in (pod.metadata for pod in pods):
            if not (meta.deletion_timestamp or meta.uid in self._deleted):
                self._deleted.add(meta.uid)
                try:
                    await self._client.delete(PODS, meta)
                except ApiError:
                    self._deleted.discard(meta.uid)
                    raise

    def _group_of(self, job: Document) -> PodGroup | None:
        return self._groups.get(f"{job.metadata.namespace}/{job_objects.group_name(job)}")

    def _has_expired(self, job: Document) -> bool:
        lifetime = job.spec.get("ttlSecondsAfterFinished")
        since = job.status["state"].get("lastTransitionTime")
        if lifetime is None or since is None:
            return False
        return bool(self._client.now() >= datetime.fromisoformat(since).timestamp() + lifetime)

    def _now(self) -> str:
        return timestamp(self._client.now())


def _job_uid(pod: Pod) -> str | None:
    owners = pod.metadata.owner_references
    return next((o.uid for o in owners if o.controller and o.api_version == JOBS.api_version), None)


def _is_surplus(job: Document, pod: Pod) -> bool:
    """Tell whether the pod's task has been scaled down to below its index."""
    stem, _, index = pod.metadata.name.rpartition("-")
    return index.isdecimal() and any(
        stem == f"{job.metadata.name}-{task['name']}" and int(index) >= task["replicas"]
        for task in job_objects.tasks_of(job)
    )
