import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client import Gauge as LibraryGauge

from superpod.exporter.rendering import Gauge, label_value, render

NUMBERS = st.integers(0, 2**64) | st.floats(0, 1e3) | st.booleans()


@pytest.mark.parametrize("labels", [(), ("node", "name")])
@given(texts=st.tuples(st.text(), st.text('{}"\\\n0')), number=NUMBERS)
def test_a_gauge_has_the_bytes_that_prometheus_client_gives_it(labels, texts, number):
    registry, texts = CollectorRegistry(), texts[: len(labels)]
    theirs = LibraryGauge("ubs_thing", "A thing.", labels, registry=registry)
    (theirs.labels(*texts) if labels else theirs).set(number)
    values = tuple(map(label_value, texts))
    ours = Gauge("ubs_thing", "A thing.", labels, {values[1:]: number}, values[:1])
    assert render([ours]) == generate_latest(registry)
