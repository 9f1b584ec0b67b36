"""This module decodes an AdmissionReview and encodes its answer. It does no I/O."""

import base64
from typing import Any

import msgspec


class _Kind(msgspec.Struct):
    kind: str


class AdmissionRequest(msgspec.Struct, rename="camel"):
    uid: str
    kind: _Kind
    operation: str
    namespace: str = ""
    dry_run: bool = False
    object: dict[str, Any] | None = None
    old_object: dict[str, Any] | None = None


class _Review(msgspec.Struct):
    request: AdmissionRequest


class Verdict(msgspec.Struct):
    """Holds a webhook's decision. The object is admitted unless there is a `refusal`."""

    name: str = ""
    refusal: str | None = None
    temporary: bool = False
    """The refusal is no fault of the object, so the client should try again."""
    changes: dict[str, Any] = {}
    """This maps JSON pointers to the values to set there."""
    warnings: list[str] = []


class Metadata(msgspec.Struct, rename="camel"):
    """Describes an object under admission, which may have no name yet."""

    name: str = ""
    generate_name: str = ""
    labels: dict[str, str] | None = None


class _Object(msgspec.Struct):
    metadata: Metadata = msgspec.field(default_factory=Metadata)


def metadata_of(obj: dict[str, Any] | None) -> Metadata:
    """Read the metadata of a request's object, or raise `msgspec.ValidationError`."""
    return msgspec.convert(obj or {}, _Object).metadata


def decode(body: bytes) -> AdmissionRequest:
    """Return the request of an AdmissionReview, or raise `ValueError`."""
    try:
        return msgspec.json.decode(body, type=_Review).request
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"this is no AdmissionReview: {error}") from None


def encode(request: AdmissionRequest, verdict: Verdict) -> bytes:
    response: dict[str, Any] = {"uid": request.uid, "allowed": verdict.refusal is None}
    if verdict.refusal is not None:
        code, reason = (503, "ServiceUnavailable") if verdict.temporary else (403, "Forbidden")
        response["status"] = {"code": code, "reason": reason, "message": verdict.refusal}
    if verdict.changes:
        patch = [{"op": "add", "path": path, "value": v} for path, v in verdict.changes.items()]
        response["patchType"] = "JSONPatch"
        response["patch"] = base64.b64encode(msgspec.json.encode(patch)).decode()
    if verdict.warnings:
        response["warnings"] = verdict.warnings
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    return msgspec.json.encode(review | {"response": response})
