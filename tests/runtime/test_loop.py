import pytest

from simulator import virtual_time
from superpod.cli.oneshot import with_cluster
from superpod.runtime import loop


class Result:
    described = 0

    def __repr__(self):
        self.described += 1
        return "a result"


@pytest.mark.parametrize("runner", ["loop", "virtual time", "a command"])
def test_a_result_is_never_turned_into_text(tmp_path, runner):
    async def work(_api=None):
        return Result()

    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(
        "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"
        "clusters: [{name: c, cluster: {server: 'http://127.0.0.1:1'}}]\n"
    )
    runners = {
        "loop": lambda: loop.run(work()),
        "virtual time": lambda: virtual_time.run(work()),
        "a command": lambda: with_cluster(str(kubeconfig), None, work),
    }
    assert runners[runner]().described == 0
