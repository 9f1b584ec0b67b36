"""A real Prometheus on loopback."""

import json
import os
import urllib.parse
from pathlib import Path

from simulator.sandbox.servers import free_port
from testing.backends.base import UnavailableError
from testing.processes import Process, http_get


def prometheus_program(name):
    program = Path(os.environ.get("PROMETHEUS_BIN", ""), name).absolute()
    if not program.exists():
        raise UnavailableError(f"PROMETHEUS_BIN must name a folder with {name}")
    return program


class Prometheus(Process):
    def __init__(self, folder, daemons, rule_files=()):
        targets = [daemon.logs(r"listening on (.+)")[1] for daemon in daemons]
        configuration = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": list(map(str, rule_files)),
            "scrape_configs": [{"job_name": "superpod", "static_configs": [{"targets": targets}]}],
        }
        (folder / "prometheus.yaml").write_text(json.dumps(configuration))
        self.address = f"127.0.0.1:{free_port()}"
        command = [
            prometheus_program("prometheus"),
            f"--config.file={folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
            f"--web.listen-address={self.address}",
        ]
        super().__init__(command, folder / "prometheus.log")
        self.logs("Server is ready")

    def series(self, expression):
        """As (labels, value)."""
        query = urllib.parse.urlencode({"query": expression})
        status, body = http_get(f"http://{self.address}/api/v1/query?{query}")
        assert status == 200, body
        return [(r["metric"], float(r["value"][1])) for r in json.loads(body)["data"]["result"]]

    def query(self, expression):
        """The values, by their labels' values in the order of the labels' names."""
        return {
            " ".join(value for _, value in sorted(labels.items())): number
            for labels, number in self.series(expression)
        }
