"""A Deployment: whether it runs, and which ConfigMaps it mounts."""

from superpod.api.meta import Model, NamespacedMeta


class _Source(Model, frozen=True):
    name: str = ""


class _Volume(Model, frozen=True):
    config_map: _Source | None = None


class _PodSpec(Model, frozen=True):
    volumes: tuple[_Volume, ...] = ()


class _Template(Model, frozen=True):
    spec: _PodSpec = _PodSpec()


class _Spec(Model, frozen=True):
    replicas: int = 1
    template: _Template = _Template()


class _Status(Model, frozen=True):
    ready_replicas: int = 0


class Deployment(Model, frozen=True):
    metadata: NamespacedMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def config_maps(self) -> list[str]:
        """The keys of the ConfigMaps that its pods mount."""
        volumes = self.spec.template.spec.volumes
        return [f"{self.metadata.namespace}/{v.config_map.name}" for v in volumes if v.config_map]
