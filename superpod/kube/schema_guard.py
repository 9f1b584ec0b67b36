"""Notices when a CRD has our name but another schema, as those of openFuyao do."""

import functools
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from superpod.api.crd_schema import Definition, our_definition
from superpod.api.resources import DEFINITIONS, Resource
from superpod.kube.informer import Informers
from superpod.output.wording import listing

log = logging.getLogger(__name__)

# A simulation has thousands of agents, and a copy for each would be a tenth of its memory.
_decode = functools.lru_cache(maxsize=2)(msgspec.json.Decoder(Definition).decode)
_SHARED_DEFINITIONS = replace(DEFINITIONS, quick_decode=lambda raw: _decode(bytes(raw)))


class SchemaGuard:
    """Watches the CRD of one of our kinds, and tells whether its schema is ours."""

    def __init__(
        self,
        informers: Informers,
        resource: Resource[Any],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.mismatch: str | None = None
        """Says how the schema differs, while the CRD is known to have another."""
        self._resource = resource
        self._on_change = on_change
        self.informer = informers.watch(
            _SHARED_DEFINITIONS,
            self._changed,
            on_state=on_change,
            name=resource.full_name,
            optional=True,
        )

    def why_not_writable(self) -> str | None:
        """Say why nothing may be written. An account that may not read CRDs writes unchecked."""
        if self.informer.items or self.informer.forbidden:
            return self.mismatch
        absent = f"{self._resource.full_name}: its CRD is not installed"
        return self.informer.why_not_current() or absent

    def _changed(self, _: Definition | None, crd: Definition | None) -> None:
        ours = our_definition(self._resource.plural)
        departures = list(crd.departures_from(ours)) if crd else []
        before, self.mismatch = self.mismatch, None
        if crd and departures:
            name = self._resource.full_name
            self.mismatch = (
                f"the CRD {name} is an earlier release's, so nothing is written:"
                f" {listing(departures)}. Apply `superpod crds`"
                if crd.precedes(ours)
                else f"the CRD {name} has another schema, so nothing is written:"
                f" {listing(departures)}. If no other program uses it, apply `superpod crds`"
            )
            if self.mismatch != before:
                log.error("%s", self.mismatch)
        elif before and crd:
            log.info("the CRD %s has our schema now", self._resource.full_name)
        self._on_change()
