"""Reading a certificate with `ssl` alone gives what `cryptography` has put into it."""

import time

import pytest
import trustme
from cryptography import x509

from superpod.webhook.self_signed import LIFETIME, issue, read

HOSTS = ["webhook.kube-system.svc", "10.0.0.1", "fd00::1"]


@pytest.mark.parametrize("age", [0, 3 * LIFETIME, -3 * LIFETIME])
def test_a_certificate_is_read_back_whatever_the_local_clock_says(age):
    made = time.time() - age
    pem, key = issue(HOSTS, made)
    found, parsed = (
        read("\u00e9 comment\n".encode() + pem, key),
        x509.load_pem_x509_certificate(pem),
    )
    assert found.pem == pem
    assert found.starts == parsed.not_valid_before_utc.timestamp()
    assert found.ends == parsed.not_valid_after_utc.timestamp()
    assert found.is_valid(HOSTS, made)
    assert not any(found.is_valid([host], made) for host in ("other.svc", "10.0.0.2", "fd00::2"))


@pytest.mark.parametrize("key_type", trustme.KeyType)
def test_a_certificate_from_an_unknown_authority_is_read(key_type):
    leaf = trustme.CA().issue_cert(*HOSTS, key_type=key_type)
    pem = leaf.cert_chain_pems[0].bytes()
    found = read(pem, leaf.private_key_pem.bytes())
    assert found.pem == pem
    assert found.is_valid(HOSTS, time.time())


def test_what_cannot_be_served_is_not_read():
    (pem, key), (_, other) = issue(HOSTS, 0), issue(HOSTS, 0)
    pairs = (pem, other), (pem, b""), (b"", key), (pem[:200], key), (b"\xff\x00", b"\xff")
    assert [read(*pair) for pair in pairs] == [None] * len(pairs)
