"""The tutorial's commands, run as printed in a sandbox, and what it says that they show."""

import re

import pytest

from e2e.sandbox import Sandbox
from testing.backends.base import ROOT
from testing.processes import http_get

pytestmark = [pytest.mark.no_kubelet, pytest.mark.timeout(600)]
PAGE = (ROOT / "docs/getting-started/tutorial.md").read_text()
FIRST, SECOND = ({f"node{n}" for n in range(start, start + 8)} for start in (1, 9))


def nodes_in(output):
    return re.findall(r"Running .* (node\d+) ", output)


@pytest.mark.parametrize(
    "volcano",
    [pytest.param(False, id="stand-in"), pytest.param(True, id="real", marks=pytest.mark.volcano)],
)
def test_the_tutorial(tmp_path, volcano):
    start, *blocks = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    assert start.endswith("superpod-sim up\n")
    with Sandbox(tmp_path / "my sandbox", volcano=volcano) as sandbox:
        sandbox.ready()
        assert ("a stand-in for Volcano" in sandbox.up.log) != volcano
        assert http_get(sandbox.page)[0] == 200
        look, example, _, cut, gang, mended, _, shrunk, restored = map(sandbox.run, blocks)
        # Without its own webhook, real Volcano would run this Job as no gang.
        vague = (
            "sed '/minAvailable/d; s/name: train/name: vague/' \"$SANDBOX_DIR/examples/train.yaml\""
        )
        refusal = sandbox.shell(f"{vague} | kubectl create --dry-run=server -f-").stderr
        assert ("minAvailable" in refusal) == volcano

    assert re.search(r"superpod-0 +8 +8 .* OK\nsuperpod-1 +8 +8 .* OK", look)
    assert '{"highestTierAllowed":1,"mode":"hard"}' in example
    assert len(nodes := nodes_in(example)) == 3
    assert set(nodes) <= FIRST or set(nodes) <= SECOND
    assert re.findall(r"(node\d+) +Tainted", cut) == ["node2"]
    assert set(nodes_in(gang)) == SECOND
    assert "No findings" in mended
    assert len(set(nodes_in(shrunk)) & FIRST - {"node3"}) == 4
    assert {"ScaledIn", "ScaledOut"} <= set(restored.split())
