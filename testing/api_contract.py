"""What the product relies on an API server to do. Run against the model, and against a real one."""

import asyncio
import contextlib
import copy
import json
from datetime import datetime

import pytest

from simulator.cluster.apiserver.crds import crd
from superpod.api import resources
from superpod.elastic.resize.dependents import Dependents
from superpod.kube.api import Api
from superpod.kube.transport import ApiError, Request

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
HYPERNODES = "/apis/topology.volcano.sh/v1alpha1/hypernodes"
SUPERPODS = "/apis/matrix.openfuyao.cn/v1/superpods"
REPORTS = "/apis/matrix.openfuyao.cn/v1/matrixmetrics"
NODES = "/api/v1/nodes"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
READY = {"type": "Ready", "status": "True"}
FAULT = {"type": "UBFabricFault", "status": "True", "reason": "LinkMissing", "message": "a to b"}
NO_FAULT = {"type": "UBFabricFault", "$patch": "delete"}


def superpod(name, tier=1, **metadata):
    return {
        "apiVersion": "matrix.openfuyao.cn/v1",
        "kind": "SuperPod",
        "metadata": {"name": name, **metadata},
        "spec": {"superPodId": "0", "tier": tier, "groups": []},
    }


def changed(obj, **parts):
    """A copy, with these top-level parts merged in."""
    result = copy.deepcopy(obj)
    for key, value in parts.items():
        result[key] = result.get(key, {}) | value
    return result


def version(obj):
    return obj["metadata"]["resourceVersion"]


def report(**fields):
    topology = {"readAt": "2030-01-01T00:00:00Z", "slotId": 1, "hostName": ""} | fields
    spec = {"node_network_topology_info": topology}
    return superpod("a") | {"kind": "MatrixMetric", "spec": spec}


def managers(obj):
    """For each manager, the top-level fields in which it owns something, and its time."""
    entries = obj["metadata"]["managedFields"]
    assert {entry["operation"] for entry in entries} == {"Update"}
    return {
        entry["manager"]: (*entry["fieldsV1"], datetime.fromisoformat(entry["time"]).timestamp())
        for entry in entries
    }


def with_conditions(*conditions, **metadata):
    return {"metadata": metadata, "status": {"conditions": list(conditions)}}


def conditions(node):
    """A real server adds null times, which are left out here."""
    found = node["status"].get("conditions", ())
    return [{key: value for key, value in c.items() if value is not None} for c in found]


class Client:
    """Sends raw requests, so that neither our own client nor the model is trusted."""

    def __init__(self, transport):
        self._transport = transport
        self.typed = Api(transport, clock=lambda: 0.0)
        """Our own client, on a machine whose clock is decades behind."""

    async def call(self, method, path, body=None, *, strategic=False, **params):
        patch = "strategic-merge-patch+json" if strategic else "merge-patch+json"
        kind = f"application/{patch if method == 'PATCH' else 'json'}"
        request = Request(
            method, path, params, body and json.dumps(body).encode(), content_type=kind
        )
        async with self._transport.send(request) as response:
            data = b"".join([chunk async for chunk in response.chunks])
        return response.status, json.loads(data) if data.startswith(b"{") else {}

    async def ok(self, method, path, body=None, **params):
        status, answer = await self.call(method, path, body, **params)
        assert status == (201 if method == "POST" else 200), answer
        return answer

    async def refusal(self, method, path, body=None, **params):
        status, answer = await self.call(method, path, body, **params)
        return status, answer.get("reason")

    async def wait_until(self, second):
        """Returns once the server's clock has reached this Unix time."""
        while self.typed.now() < second:
            await asyncio.sleep(0.05)
            await self.typed.read(NODES)

    async def install(self, definition, path):
        await self.ok("POST", CRDS, definition)
        while (await self.call("GET", path))[0] != 200:
            await asyncio.sleep(0.05)

    @contextlib.asynccontextmanager
    async def watch(self, path, since, seconds=1, **params):
        """The list that it yields is filled once the server has ended the watch."""
        params |= {"watch": "true", "resourceVersion": since, "timeoutSeconds": str(seconds)}
        while True:
            async with self._transport.send(Request("GET", path, params)) as response:
                if response.status != 429:  # a new CRD's cache is not ready yet
                    assert response.status == 200
                    yield (events := [])
                    data = b"".join([chunk async for chunk in response.chunks])
                    events += [(e["type"], e["object"]) for e in map(json.loads, data.splitlines())]
                    return
            await asyncio.sleep(0.1)


class Contract:
    """A subclass supplies the fixture `api`: a `Client`, with our CRDs and no objects."""

    async def test_create_and_read(self, api):
        assert await api.refusal("GET", f"{SUPERPODS}/a") == (404, "NotFound")
        made = await api.ok("POST", SUPERPODS, changed(superpod("a"), status={"nodeCount": 1}))
        assert made["metadata"]["uid"]
        assert "status" not in made
        assert await api.ok("GET", f"{SUPERPODS}/a") == made
        assert await api.refusal("POST", SUPERPODS, superpod("a")) == (409, "AlreadyExists")

    @pytest.mark.parametrize(
        "obj",
        [
            superpod("Rack_A"),
            superpod("a", labels={"key": "no spaces"}),
            superpod("a", tier="1"),
            superpod("a") | {"spec": {"tier": 1}},
            changed(superpod("a"), spec={"groups": [{"name": "g"}]}),
        ],
    )
    async def test_invalid_objects(self, api, obj):
        assert await api.refusal("POST", SUPERPODS, obj) == (422, "Invalid")

    @pytest.mark.parametrize(
        ("fields", "status"),
        [({}, 201), ({"slotId": -1}, 422), ({"slotId": 2**64}, 422), ({"superPodId": "a b"}, 422)],
    )
    async def test_bounds_and_patterns(self, api, fields, status):
        assert (await api.call("POST", REPORTS, report(**fields)))[0] == status

    async def test_unknown_and_null_fields_are_pruned(self, api):
        sent = changed(superpod("a"), spec={"extra": 1, "hyperNodeRef": None}, other={"x": 1})
        made = await api.ok("POST", SUPERPODS, sent)
        assert (made["spec"], "other" in made) == (superpod("a")["spec"], False)

    async def test_updates_are_conditional(self, api):
        path, first = f"{SUPERPODS}/a", await api.ok("POST", SUPERPODS, superpod("a"))
        assert version(await api.ok("PUT", path, changed(first, spec={"pruned": 1}))) == version(
            first
        )
        second = await api.ok("PUT", path, changed(first, spec={"tier": 2}))
        assert int(version(second)) > int(version(first))
        assert await api.refusal("PUT", path, first) == (409, "Conflict")
        assert await api.refusal("PUT", path, changed(second, metadata={"uid": "x"})) == (
            409,
            "Conflict",
        )
        assert await api.refusal("PUT", path, superpod("a")) == (422, "Invalid")
        await api.ok("DELETE", path)
        # Kubernetes 1.31 compares the uid first; 1.34 and the model do not. We treat both alike.
        assert await api.refusal("PUT", path, second) in ((404, "NotFound"), (409, "Conflict"))

    async def test_status_is_written_apart(self, api):
        path, made = f"{SUPERPODS}/a", await api.ok("POST", SUPERPODS, superpod("a"))
        both = changed(
            made, spec={"tier": 2}, status={"nodeCount": 1}, metadata={"labels": {"a": "b"}}
        )
        stored = await api.ok("PUT", f"{path}/status", both)
        assert (stored["spec"]["tier"], stored["status"]) == (1, {"nodeCount": 1})
        assert "labels" not in stored["metadata"]
        stored = await api.ok(
            "PUT", path, changed(stored, spec={"tier": 3}, status={"nodeCount": 9})
        )
        assert (stored["spec"]["tier"], stored["status"]) == (3, {"nodeCount": 1})

    async def test_deletes_are_conditional(self, api):
        path, made = f"{SUPERPODS}/a", await api.ok("POST", SUPERPODS, superpod("a"))
        right = {"uid": made["metadata"]["uid"], "resourceVersion": version(made)}
        for wrong in ({"uid": "x"}, {"resourceVersion": "1"}):
            assert await api.refusal("DELETE", path, {"preconditions": right | wrong}) == (
                409,
                "Conflict",
            )
        assert (await api.ok("DELETE", path, {"preconditions": right}))["kind"] == "Status"
        assert await api.refusal("DELETE", path, {"preconditions": right}) == (404, "NotFound")
        assert (await api.ok("POST", SUPERPODS, superpod("a")))["metadata"]["uid"] != right["uid"]

    async def test_a_finalizer_keeps_a_deleted_object(self, api):
        path = f"{SUPERPODS}/a"
        await api.ok("POST", SUPERPODS, superpod("a", finalizers=["example.org/keep"]))
        kept = await api.ok("DELETE", path)
        assert kept["metadata"]["deletionTimestamp"]
        kept = await api.ok("PUT", path, changed(kept, spec={"tier": 2}))
        await api.ok("PUT", path, changed(kept, metadata={"finalizers": []}))
        assert await api.refusal("GET", path) == (404, "NotFound")

    async def test_pages_come_from_one_snapshot(self, api):
        for name in "cab":
            await api.ok("POST", SUPERPODS, superpod(name))
        first = await api.ok("GET", SUPERPODS, limit="2")
        await api.ok("DELETE", f"{SUPERPODS}/c")
        await api.ok("POST", SUPERPODS, superpod("d"))
        second = await api.ok(
            "GET", SUPERPODS, limit="2", **{"continue": first["metadata"]["continue"]}
        )
        assert [i["metadata"]["name"] for i in first["items"] + second["items"]] == ["a", "b", "c"]
        assert version(second) == version(first)
        assert not second["metadata"].get("continue")

    async def test_a_watch_replays_what_it_missed_for_its_selector(self, api):
        since = version(await api.ok("GET", SUPERPODS))
        made = await api.ok("POST", SUPERPODS, superpod("a"))
        await api.ok("POST", SUPERPODS, superpod("b"))
        selector = {"fieldSelector": "metadata.name=a"}
        assert (await api.ok("GET", SUPERPODS, **selector))["items"] == [made]
        async with api.watch(SUPERPODS, since, seconds=2, **selector) as events:
            updated = await api.ok("PUT", f"{SUPERPODS}/a", changed(made, spec={"tier": 2}))
            await api.ok("DELETE", f"{SUPERPODS}/a")
        assert events[:2] == [("ADDED", made), ("MODIFIED", updated)]
        ((kind, last),) = events[2:]
        assert (kind, last["spec"]) == ("DELETED", updated["spec"])
        assert int(version(last)) > int(version(updated))

    async def test_an_old_version_draws_410_inside_the_stream(self, api):
        async with api.watch(SUPERPODS, "1") as events:
            pass
        assert [(kind, status["code"], status["reason"]) for kind, status in events] == [
            ("ERROR", 410, "Expired")
        ]

    async def test_the_life_of_a_crd(self, api):
        assert (await api.call("GET", HYPERNODES))[0] == 404
        await api.install(crd("hypernodes", tier_name=False), HYPERNODES)
        head = {
            "apiVersion": "topology.volcano.sh/v1alpha1",
            "kind": "HyperNode",
            "metadata": {"name": "a"},
        }
        assert (await api.call("POST", HYPERNODES, head | {"spec": {"tier": 1, "members": []}}))[
            0
        ] == 422
        made = await api.ok("POST", HYPERNODES, head | {"spec": {"tier": 1, "tierName": "x"}})
        assert made["spec"] == {"tier": 1}
        async with api.watch(HYPERNODES, version(made), seconds=3600) as events:
            await api.ok("DELETE", f"{CRDS}/hypernodes.topology.volcano.sh")
        assert [kind for kind, _ in events] == ["DELETED"]
        assert (await api.call("GET", HYPERNODES))[0] == 404

    async def test_a_node_is_created_with_its_status(self, api):
        addresses = [{"type": "InternalIP", "address": "10.8.0.1"}]
        made = await api.ok(
            "POST", NODES, {"metadata": {"name": "n"}, "status": {"addresses": addresses}}
        )
        stored = await api.ok("PUT", f"{NODES}/n", changed(made, status={"addresses": []}))
        assert stored["status"]["addresses"] == addresses

    async def test_one_of_several_racing_for_a_lease_wins(self, api):
        lease = await api.ok(
            "POST", LEASES, {"metadata": {"name": "superpod-controller"}, "spec": {}}
        )
        bids = (changed(lease, spec={"holderIdentity": name}) for name in "abcd")
        answers = await asyncio.gather(
            *(api.call("PUT", f"{LEASES}/superpod-controller", b) for b in bids)
        )
        assert sorted(status for status, _ in answers) == [200, 409, 409, 409]

    async def test_a_name_selects_the_leases_of_every_namespace(self, api):
        everywhere = "/apis/coordination.k8s.io/v1/leases"
        elsewhere = LEASES.replace("kube-system", "default")
        for path, name in ((LEASES, "twin"), (elsewhere, "twin"), (elsewhere, "other-twin")):
            await api.ok("POST", path, {"metadata": {"name": name}, "spec": {}})
        listed = await api.ok("GET", everywhere, fieldSelector="metadata.name=twin")
        assert [i["metadata"]["namespace"] for i in listed["items"]] == ["default", "kube-system"]
        for path, name in ((LEASES, "twin"), (elsewhere, "twin"), (elsewhere, "other-twin")):
            await api.ok("DELETE", f"{path}/{name}")

    async def test_a_watch_from_a_version_to_come_is_accepted_and_stays_silent(self, api):
        now = int(version(await api.ok("GET", NODES)))
        async with api.watch(NODES, str(now + 1000), allowWatchBookmarks="true") as events:
            await api.ok("POST", NODES, {"metadata": {"name": "n"}})
        assert events == []

    async def test_the_version_of_a_short_list_is_that_of_the_whole_store(self, api):
        made = await api.ok("POST", SUPERPODS, superpod("a"))
        cached = await api.ok("GET", NODES, resourceVersion="0", fieldSelector="metadata.name=-")
        assert cached["items"] == []
        for selector in ({}, {"fieldSelector": "metadata.name=absent"}):
            listed = await api.ok("GET", NODES, limit="1", **selector)
            assert int(version(listed)) >= max(int(version(made)), int(version(cached)))

    async def test_objects_and_annotations_have_a_largest_size(self, api):
        def sized(name, kib):
            groups = [{"name": "g" * kib * 1024, "tier": 1}]
            return changed(superpod(name), spec={"groups": groups})

        await api.ok("POST", SUPERPODS, sized("a", 1534))
        status, answer = await api.call("POST", SUPERPODS, sized("b", 1537))
        assert (status, answer["message"]) == (500, "etcdserver: request is too large")
        noted = superpod("b", annotations={"k": "v" * 256 * 1024})
        status, answer = await api.call("POST", SUPERPODS, noted)
        causes = {(cause["reason"], cause["field"]) for cause in answer["details"]["causes"]}
        assert (status, causes) == (422, {("FieldValueTooLong", "metadata.annotations")})

    async def test_a_label_that_is_absent_differs_from_every_value(self, api):
        for name, labels in (("a", {"k": "x"}), ("b", {"k": "y"}), ("c", {})):
            await api.ok("POST", SUPERPODS, superpod(name, labels=labels))
        listed = await api.ok("GET", SUPERPODS, labelSelector="k!=x")
        assert [item["metadata"]["name"] for item in listed["items"]] == ["b", "c"]

    async def test_selectors_narrow_a_list_and_a_watch(self, api):
        for name, label in (("a", "x"), ("b", "y")):
            made = await api.ok("POST", NODES, {"metadata": {"name": name, "labels": {"k": label}}})
        for selector in ({"labelSelector": "k=y"}, {"fieldSelector": "metadata.name!=a"}):
            listed = await api.ok("GET", NODES, **selector)
            assert [item["metadata"]["name"] for item in listed["items"]] == ["b"]
        async with api.watch(NODES, version(made), labelSelector="k=y") as events:
            await api.ok("PUT", f"{NODES}/b", changed(made, metadata={"labels": {"k": "z"}}))
        assert [kind for kind, _ in events if kind != "BOOKMARK"] == ["DELETED"]

    async def test_a_dry_run_stores_nothing_and_sees_a_name_that_is_taken(self, api):
        node = {"metadata": {"name": "n"}}
        await api.ok("POST", NODES, node, dryRun="All")
        await api.ok("POST", NODES, node)
        await api.ok("DELETE", f"{NODES}/n", {"dryRun": ["All"]})
        assert await api.refusal("POST", NODES, node, dryRun="All") == (409, "AlreadyExists")

    async def test_a_refusal_names_its_reason_and_its_object(self, api):
        async def refusal(method, path, body=None):
            with pytest.raises(ApiError) as raised:
                await api.typed.exchange(method, path, {}, body)
            return raised.value

        await api.ok("POST", NODES, node := {"metadata": {"name": "n"}})
        assert (await refusal("POST", NODES, node)).reason == "AlreadyExists"
        assert (await refusal("GET", f"{REPORTS}/a")).details.name == "a"
        assert (await refusal("GET", "/apis/example.org/v1/widgets/a")).details.name == ""
        replaced = await refusal("PATCH", f"{NODES}/n", {"metadata": {"uid": "other"}})
        assert {cause.field for cause in replaced.details.causes} == {"metadata.uid"}

    async def test_the_date_of_an_answer_is_on_the_clock_that_stamps_objects(self, api):
        assert await api.typed.get(resources.MATRIXMETRICS, "a") is None
        before = api.typed.now()
        made = await api.ok("POST", REPORTS, report(), fieldManager="agent")
        await api.typed.read(REPORTS)
        assert before - 1 < managers(made)["agent"][-1] <= api.typed.now()

    async def test_a_managers_time_moves_only_when_it_sets_something(self, api):
        async def put(manager, obj):
            return await api.ok("PUT", f"{REPORTS}/a", obj, fieldManager=manager)

        def rewritten(obj, **fields):
            """As the agent writes, which sends no managedFields."""
            meta = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
            return report(**fields) | {"metadata": meta}

        made = await api.ok("POST", REPORTS, report(superPodId="7"), fieldManager="agent")
        ((owned, first),) = managers(made).values()
        assert owned == "f:spec"
        await api.wait_until(first + 1)
        assert await put("agent", made) == made
        assert await put("agent", rewritten(made, superPodId="7")) == made

        labelled = await put("person", changed(made, metadata={"labels": {"a": "b"}}))
        assert managers(labelled)["agent"] == ("f:spec", first)
        assert managers(labelled)["person"][:-1] == ("f:metadata",)
        shorter = await put("agent", rewritten(labelled))
        assert version(shorter) != version(labelled)
        assert managers(shorter) == managers(labelled)

        moved = await put("agent", rewritten(shorter, slotId=2))
        assert managers(moved)["agent"][-1] > first
        assert managers(moved)["person"] == managers(labelled)["person"]
        bare = await put("person", changed(moved, metadata={"labels": {}}))
        assert managers(bare) == {"agent": managers(moved)["agent"]}

    async def test_a_field_belongs_to_the_manager_that_last_changed_it(self, api):
        await api.ok("POST", REPORTS, report(), fieldManager="old")
        patch = {"spec": {"node_network_topology_info": {"slotId": 2}}}
        stored = await api.ok("PATCH", f"{REPORTS}/a", patch, fieldManager="new")
        kept = {".": {}, "f:hostName": {}, "f:readAt": {}}
        assert {e["manager"]: e["fieldsV1"] for e in stored["metadata"]["managedFields"]} == {
            "old": {"f:spec": {".": {}, "f:node_network_topology_info": kept}},
            "new": {"f:spec": {"f:node_network_topology_info": {"f:slotId": {}}}},
        }

    async def test_a_merge_patch_sets_and_removes_one_label(self, api):
        made = await api.ok("POST", NODES, {"metadata": {"name": "n"}})

        async def label(**labels):
            patch = {"metadata": {"uid": made["metadata"]["uid"], "labels": labels}}
            return (await api.typed.patch(resources.FULL_NODES, "n", patch)).metadata

        assert (await label(a=None)).resource_version == version(made)
        assert (await label(a="1")).labels == {"a": "1"}
        both = await label(b="2")
        assert both.labels == {"a": "1", "b": "2"}
        assert await label(b="2") == both
        assert (await label(a=None)).labels == {"b": "2"}
        assert (await label(b=None)).labels == {}
        with pytest.raises(ApiError) as refusal:
            await label(a="no spaces")
        assert refusal.value.status == 422

    async def test_a_patch_neither_creates_nor_touches_a_successor(self, api):
        first = await api.ok("POST", NODES, {"metadata": {"name": "n"}})
        patch = {"metadata": {"uid": first["metadata"]["uid"], "labels": {"a": "b"}}}
        await api.ok("DELETE", f"{NODES}/n")
        assert await api.refusal("PATCH", f"{NODES}/n", patch) == (404, "NotFound")
        second = await api.ok("POST", NODES, {"metadata": {"name": "n"}})
        assert await api.refusal("PATCH", f"{NODES}/n", patch) == (422, "Invalid")
        with pytest.raises(ApiError, match="Node n has been replaced") as refusal:
            await api.typed.patch(resources.NODES, "n", patch)
        assert refusal.value.outdated
        assert await api.ok("GET", f"{NODES}/n") == second

    async def test_a_strategic_patch_merges_conditions_by_type(self, api):
        other = {"type": "Other", "status": "False"}
        made = await api.ok("POST", NODES, with_conditions(READY, other, name="n"))

        async def patch(condition):
            body = with_conditions(condition, uid=made["metadata"]["uid"])
            return await api.ok("PATCH", f"{NODES}/n/status", body, strategic=True)

        assert version(await patch(NO_FAULT)) == version(made)
        added = await patch(FAULT)
        assert conditions(added) == [FAULT, READY, other]
        assert await patch(FAULT) == added
        over = await patch({"type": FAULT["type"], "status": "False", "reason": None})
        kept = {"type": FAULT["type"], "status": "False", "message": FAULT["message"]}
        assert conditions(over) == [kept, READY, other]
        assert conditions(await patch(NO_FAULT)) == [READY, other]

    async def test_a_strategic_patch_adds_and_deletes_the_only_condition(self, api):
        await api.ok("POST", NODES, {"metadata": {"name": "n"}, "status": {}})
        for sent, left in ((NO_FAULT, []), (FAULT, [FAULT]), (NO_FAULT, [])):
            stored = await api.ok(
                "PATCH", f"{NODES}/n/status", with_conditions(sent), strategic=True
            )
            assert conditions(stored) == left

    async def test_a_merge_patch_replaces_every_condition(self, api):
        await api.ok("POST", NODES, with_conditions(READY, name="n"))
        stored = await api.ok("PATCH", f"{NODES}/n/status", with_conditions(FAULT))
        assert conditions(stored) == [FAULT]

    async def test_conditions_and_taints_are_patched_apart(self, api):
        made = await api.ok("POST", NODES, with_conditions(READY, name="n") | {"spec": {}})
        taints = {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}
        assert await api.ok("PATCH", f"{NODES}/n", with_conditions(FAULT), strategic=True) == made
        stored = await api.ok("PATCH", f"{NODES}/n/status", taints, strategic=True)
        assert stored["spec"] == made["spec"]

    async def test_a_strategic_patch_neither_creates_nor_touches_a_successor(self, api):
        path, node = f"{NODES}/n/status", with_conditions(READY, name="n")
        patch = with_conditions(FAULT, uid=(await api.ok("POST", NODES, node))["metadata"]["uid"])
        await api.ok("DELETE", f"{NODES}/n")
        assert await api.refusal("PATCH", path, patch, strategic=True) == (404, "NotFound")
        second = await api.ok("POST", NODES, node)
        status, answer = await api.call("PATCH", path, patch, strategic=True)
        assert (status, {c["field"] for c in answer["details"]["causes"]}) == (
            422,
            {"metadata.uid"},
        )
        assert await api.ok("GET", f"{NODES}/n") == second

    async def test_a_custom_resource_takes_no_strategic_patch(self, api):
        await api.ok("POST", SUPERPODS, superpod("a"))
        refusal = await api.refusal(
            "PATCH", f"{SUPERPODS}/a", {"spec": {"tier": 2}}, strategic=True
        )
        assert refusal == (415, "UnsupportedMediaType")

    async def test_a_merge_patch_replaces_the_taints_of_the_version_that_it_names(self, api):
        theirs, ours = ({"key": key, "value": "v", "effect": "NoSchedule"} for key in "ab")
        path = f"{NODES}/n"

        def patch(node, taints):
            meta = {key: node["metadata"][key] for key in ("uid", "resourceVersion")}
            return {"metadata": meta, "spec": {"taints": taints}}

        made = await api.ok("POST", NODES, {"metadata": {"name": "n"}})
        seen = await api.ok("PATCH", path, {"spec": {"taints": [theirs], "unschedulable": True}})
        assert await api.refusal("PATCH", path, patch(made, [ours])) == (409, "Conflict")
        for wrong in ([ours, ours], [ours | {"value": "no spaces"}], [ours | {"effect": "None"}]):
            assert await api.refusal("PATCH", path, patch(seen, wrong)) == (422, "Invalid")
        seen = await api.ok("PATCH", path, patch(seen, [ours]))
        assert seen["spec"] == {"taints": [ours], "unschedulable": True}
        seen = await api.ok("PATCH", path, patch(seen, []))
        assert seen["spec"] == {"unschedulable": True}
        assert await api.ok("PATCH", path, patch(seen, None)) == seen
        await api.ok("DELETE", path)
        assert await api.refusal("PATCH", path, patch(seen, [ours])) == (404, "NotFound")
        await api.ok("POST", NODES, {"metadata": {"name": "n"}})
        assert await api.refusal("PATCH", path, patch(seen, [ours])) == (409, "Conflict")

    async def test_dependents_are_found_by_discovery_and_change_owner_by_a_patch(self, api):
        owner = {"apiVersion": "v1", "kind": "Node", "name": "n", "uid": "old", "controller": True}
        path = "/api/v1/namespaces/default/secrets"
        await api.ok("POST", path, {"metadata": {"name": "owned", "ownerReferences": [owner]}})

        def of(uid):
            def write(method, path, body, params):
                return api.typed.exchange(method, path, params or {}, body)

            return Dependents(api.typed, write, "default", [uid])

        (found,) = await of("old").find()
        assert (str(found), found.kind.plural) == ("Secret owned", "secrets")
        await of("old").pass_to({"uid": "new"}, found, dry_run=True)
        assert await of("old").find() == [found]
        await of("old").pass_to({"uid": "new"}, found)
        (passed,) = await of("new").find()
        assert passed.metadata.owner_references == (owner | {"uid": "new"},)
        with pytest.raises(ApiError) as refusal:
            await of("old").pass_to(None, found)
        assert refusal.value.status == 409
        await api.ok("DELETE", f"{path}/owned")
