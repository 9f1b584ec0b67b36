"""etcd is restored from a snapshot, and the daemons run on."""

import pytest

from testing.deployment import scrape
from testing.processes import wait_for

pytestmark = [pytest.mark.control_plane, pytest.mark.no_kubelet]


@pytest.mark.parametrize("stop_apiserver", [True, False], ids=["API server stopped", "running"])
def test_the_daemons_follow_labels_again_after_a_restore(site, tmp_path, stop_apiserver):
    def exported():
        return scrape(exporter, "ubs_superpod_info")[0][0]["superpod_name"]

    site.add_domain(None, "n1 n2", label="0")
    # Only a watch's end can show the restore while the API server runs on.
    flags = [] if stop_apiserver else ["--watch-timeout=2s"]
    # Without a Lease to lose, it is the same process that has to notice.
    controller = site.start("controller", "--hypernode-enabled", "--no-leader-elect", *flags)
    exporter = site.start("exporter", *flags, node="n1").wait_until_ready()
    site.reaches({"0": "n1 n2"})
    site.cluster.save_etcd(tmp_path / "snapshot")
    # A restarted API server writes too, and must not bring the version up to where it was.
    for number in range(150):
        site.core.patch_node("n2", {"metadata": {"labels": {"lost": str(number)}}})
    site.label("n1", "lost")
    site.reaches({"0": "n2", "lost": "n1"})
    wait_for(lambda: exported() == "lost")

    site.cluster.restore_etcd(tmp_path / "snapshot", stop_apiserver=stop_apiserver)
    try:
        site.label("n1", "1")
        site.reaches({"0": "n2", "1": "n1"})
        wait_for(lambda: exported() == "1")
        for daemon in (controller, exporter):
            daemon.logs("etcd has been restored")
            daemon.wait_until_ready()
    finally:
        if not stop_apiserver:
            site.cluster.apiserver.stop()
            site.cluster.start_apiserver()
