"""Asking `superpod doctor` and `superpod why`."""

import json
from subprocess import CompletedProcess

from click.testing import CliRunner

from superpod.cli.root import superpod
from testing.processes import wait_for


def ask_in_process(site):
    """Have the site run commands in this process, for tests that ask hundreds of times."""

    def command(*args):
        args = [*args, f"--kubeconfig={site.cluster.kubeconfig}"]
        result = CliRunner().invoke(superpod, args, catch_exceptions=False, standalone_mode=False)
        return CompletedProcess(args, result.return_value, result.stdout, result.stderr)

    site.command = command


def doctor(site, *args, **options):
    """Most sites have no scheduler, so by default no gang counts as having waited too long."""
    result = site.command("doctor", "-ojson", "--pending-after=24h", *args, **options)
    findings = json.loads(result.stdout)["findings"]
    assert result.returncode == any(finding["severity"] == "error" for finding in findings)
    assert all(list(f) == ["code", "severity", "object", "message", "fix"] for f in findings)
    assert all(all(finding.values()) for finding in findings)
    return findings


def finds(site, expected, *args, **options):
    """Wait until it finds exactly these, and return their messages."""
    last = []

    def found():
        last[:] = doctor(site, *args, **options)
        return {f"{finding['code']} {finding['object']}" for finding in last} == set(expected)

    wait_for(found, within=30, what=lambda: last)
    return " | ".join(finding["message"] for finding in last)


def why(site, name, *args, namespace="default", **options):
    result = site.command("why", name, "-n", namespace, "-ojson", *args, **options)
    answer = json.loads(result.stdout or "null")
    assert answer, result.stderr
    assert result.returncode == (not answer["ok"])
    assert answer["causes"] or answer["state"] != "waiting"
    assert all(list(c) == ["code", "message", "fix"] and all(c.values()) for c in answer["causes"])
    return answer
