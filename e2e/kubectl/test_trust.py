"""Which servers are trusted."""

import ssl
from datetime import UTC, datetime

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from e2e.kubectl.pairing import CA, OTHER_CA, encoded, serving
from superpod.cli.oneshot import with_cluster

ROOT = CA.cert_pem.bytes()
DAMAGED = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


def self_signed(bits, *names):
    """With nothing but its names, as hand-made certificates are. Its common name is localhost."""
    key = rsa.generate_private_key(65537, bits)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    start, end = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    if names:
        alternatives = x509.SubjectAlternativeName(list(map(x509.DNSName, names)))
        builder = builder.add_extension(alternatives, critical=False)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, form, serialization.NoEncryption())
    return trustme.LeafCert(private, builder.sign(key, hashes.SHA256()).public_bytes(pem), [])


@pytest.mark.parametrize(
    "bundle",
    [
        ROOT.replace(b"\n", b"\r\n"),
        "# Főtanúsítvány\n".encode() + OTHER_CA.cert_pem.bytes() + b"# \xff\n" + ROOT,
        DAMAGED + OTHER_CA.private_key_pem.bytes() + ROOT,
    ],
    ids=["windows", "comments", "other blocks"],
)
def test_an_inline_bundle(pair, bundle):
    text = encoded(bundle)
    del pair.cluster["certificate-authority"]
    pair.cluster["certificate-authority-data"] = f"{text[:76]}\n{text[76:]}\n"
    pair.both_work()


def test_a_bundle_without_a_certificate(pair):
    pair.files["kube/ca.crt"] = DAMAGED
    pair.both_fail("holds no PEM certificate")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_the_roots_of_the_system_serve_only_without_an_authority(pair, variable):
    client = CA.issue_cert("client.test").private_key_and_cert_chain_pem
    pair.user = {"client-certificate-data": encoded(client), "client-key-data": encoded(client)}
    pair.files |= {"roots/any-name": ROOT, "kube/ca.crt": OTHER_CA.cert_pem.bytes()}
    places = {"SSL_CERT_FILE": "{0}/roots/any-name", "SSL_CERT_DIR": "{0}/absent:{0}/roots"}
    pair.variables[variable] = places[variable].format(pair.folder)
    pair.both_fail("TLS: ")
    del pair.cluster["certificate-authority"]
    pair.both_work()


def test_insecure(pair):
    pair.serve(serving(OTHER_CA.issue_cert("other.test")))
    pair.cluster["insecure-skip-tls-verify"] = True
    pair.both_fail("certificate-authority and insecure-skip-tls-verify")
    del pair.cluster["certificate-authority"]
    pair.both_work()
    pair.cluster["insecure-skip-tls-verify"] = False
    pair.both_fail("TLS: ")


@pytest.mark.parametrize("trusted", ["root", "intermediate", "leaf"])
def test_any_link_of_the_chain_can_be_the_authority(pair, trusted):
    intermediate = CA.create_child_ca()
    leaf = intermediate.issue_cert("127.0.0.1")
    pair.serve(serving(leaf))
    links = {"root": CA.cert_pem, "intermediate": intermediate.cert_pem}
    pair.files["kube/ca.crt"] = links.get(trusted, leaf.cert_chain_pems[0]).bytes()
    pair.both_work()


@pytest.mark.parametrize(
    ("bits", "names", "cause"),
    [(2048, ["localhost"], None), (1024, ["localhost"], None), (2048, [], "mismatch")],
    ids=["bare", "short key", "common name only"],
)
def test_a_hand_made_certificate(pair, bits, names, cause):
    certificate = self_signed(bits, *names)
    pair.serve(serving(certificate), name="localhost")
    pair.files["kube/ca.crt"] = certificate.cert_chain_pems[0].bytes()
    pair.both_fail(cause) if cause else pair.both_work()


@pytest.mark.parametrize(
    ("issued", "asked", "sent"),
    [
        ("kubernetes", "kubernetes", "kubernetes"),
        ("*.cluster.test", "api.cluster.test.", "api.cluster.test"),
        ("10.96.0.1", "10.96.0.1", None),
    ],
)
def test_the_server_name(pair, issued, asked, sent):
    pair.serve(serving(CA.issue_cert(issued)))
    pair.both_fail("mismatch")
    pair.cluster["tls-server-name"] = asked
    assert pair.both_work()["sni"] == sent


def namesakes():
    """Two authorities of one name, each with a server's certificate. None has a key identifier."""
    start, end = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    name, api = map(x509.Name.from_rfc4514_string, ("CN=kubernetes", "CN=api"))
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    for _ in range(2):
        signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        root, leaf = (
            x509.CertificateBuilder(name, subject, own.public_key(), 1, start, end)
            .add_extension(extension, critical=False)
            .sign(signer, hashes.SHA256())
            .public_bytes(pem)
            for subject, own, extension in (
                (name, signer, x509.BasicConstraints(ca=True, path_length=None)),
                (api, key, x509.SubjectAlternativeName([x509.DNSName("localhost")])),
            )
        )
        private = key.private_bytes(pem, form, serialization.NoEncryption())
        yield root, trustme.LeafCert(private, leaf, [])


def test_the_old_and_the_new_authority_of_a_rotation_share_a_name(pair):
    roots, leaves = zip(*namesakes(), strict=True)
    pair.files["kube/ca.crt"] = b"".join(roots)
    client = CA.issue_cert("client.test").private_key_and_cert_chain_pem
    pair.user = {"client-certificate-data": encoded(client), "client-key-data": encoded(client)}
    for leaf in leaves:
        pair.serve(serving(leaf), name="localhost")
        assert pair.both_work()["certificate"] == "client.test"
        pair.cluster["tls-server-name"] = "other.test"
        pair.both_fail("mismatch")
        del pair.cluster["tls-server-name"]
    pair.serve(serving(next(namesakes())[1]), name="localhost")
    pair.both_fail("TLS: certificate signature failure")


def test_a_running_client_follows_the_server_from_one_namesake_to_the_other(pair):
    roots, leaves = zip(*namesakes(), strict=True)
    pair.files["kube/ca.crt"] = b"".join(roots)
    pair.serve(serving(leaves[0]), name="localhost")
    pair.answers = [(200, {"Connection": "close"})] * 4
    pair.prepare()

    async def work(api):
        for leaf in leaves * 2:
            leaf.configure_cert(pair.api.tls)
            await api.read("/version")

    with_cluster(str(pair.path), None, work)
    assert len(pair.api.seen) == 4


def test_an_expired_certificate(pair):
    pair.serve(serving(CA.issue_cert("127.0.0.1", not_after=datetime(2020, 1, 1, tzinfo=UTC))))
    pair.both_fail("certificate has expired")


def test_tls_1_2_on_ipv6(pair):
    tls = serving()
    tls.maximum_version = ssl.TLSVersion.TLSv1_2
    pair.serve(tls, "::1")
    pair.both_work()
