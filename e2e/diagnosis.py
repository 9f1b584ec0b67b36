"""Asking `superpod doctor`."""

import json

from testing.processes import wait_for


def doctor(site, *args, **options):
    result = site.command("doctor", "-ojson", *args, **options)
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
