"""SuperPodConfig: the last explicit choice for each setting that can remove something."""

from typing import Literal

from superpod.api.meta import Model, ObjectMeta

CONFIG_NAME = "cluster"

QuarantineMode = Literal["on", "off", "dry-run"]
QuarantineChoice = Literal["auto", QuarantineMode]


class TierLabel(Model, frozen=True):
    """Names one tier above the SuperPod, and the Node label whose values are its groups."""

    name: str
    label: str


class Choices(Model, frozen=True):
    """Each field is named after its flag, and is None while nobody has chosen."""

    hypernode_enabled: bool | None = None
    quarantine: QuarantineChoice | None = None
    tier_labels: tuple[TierLabel, ...] | None = None


class SuperPodConfig(Model, frozen=True):
    metadata: ObjectMeta
    spec: Choices = Choices()
