"""Models the elastic chart's admission policy, which refuses to delete a Job in mid-replacement."""

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.errors import StatusError
from simulator.cluster.apiserver.server import is_client
from simulator.cluster.training.jobs import PLURALS


def guard_replacement(plural: str, obj: Json, actor: str) -> None:
    marked = "matrix.openfuyao.cn/elastic-replacing" in obj["metadata"].get("annotations", {})
    if plural in PLURALS and marked and not is_client(actor, "elastic"):
        raise StatusError(403, "Forbidden", "the Job is being replaced at this moment")
