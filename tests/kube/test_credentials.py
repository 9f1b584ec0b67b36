import asyncio
import json

import pytest
import trustme
import yaml

from superpod.kube.auth import credentials
from superpod.kube.auth.credentials import find_credentials
from superpod.kube.auth.login import LoginRenewer
from superpod.runtime.errors import UsageError

CLEAN = """\
current-context: test
contexts:
  - {name: other, context: {cluster: other, user: other}}
  - {name: test, context: {cluster: test, user: test, namespace: ops}}
clusters:
  - {name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: ca.crt}}
users:
  - {name: test, user: {tokenFile: token}}
"""


def authorization(found):
    async def first():
        return dict((await LoginRenewer(found).first()).headers)["Authorization"]

    return asyncio.run(first())


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    return tmp_path / "config"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n# a comment\n{CLEAN}---\n".encode(),
        json.dumps(yaml.safe_load(CLEAN), indent="\t").encode("utf-8-sig"),
        CLEAN.replace("https://", "").encode(),
    ],
    ids=["clean", "windows", "powershell", "markers", "json", "no-scheme"],
)
def test_a_kubeconfig_as_people_save_it(path, data):
    path.write_bytes(data)
    found = find_credentials(str(path))
    assert (found.server, found.namespace) == ("https://127.0.0.1:6443", "ops")
    assert found.cluster.authority.path == path.with_name("ca.crt")
    assert authorization(found) == "Bearer secret"


def test_the_name_of_a_file_may_have_colons(path):
    dated = path.with_name("config-2030-01-01T12:30:00")
    dated.write_text(CLEAN)
    assert find_credentials(str(dated)).read_again().server == "https://127.0.0.1:6443"


def test_several_files_are_merged_and_the_first_wins(path):
    path.write_text(CLEAN)
    first = path.with_name("first")
    first.write_text("clusters: [{name: test, cluster: {server: 'https://127.0.0.2'}}]")
    assert find_credentials(f"{first}:{path}-missing:{path}").server == "https://127.0.0.2"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "current-context is not set"),
        ("just text", "expected a mapping"),
        ("a: b\ntoken: s3cret: [", "not valid YAML at line 2"),
        ("[" * 5000, "not valid YAML"),
        ("\0", "not valid YAML"),
        (CLEAN.replace("current-context: test", "current-context: x"), "no context named 'x'"),
        (CLEAN.replace("current-context: test", "current-context: other"), "no cluster named"),
        (CLEAN.replace("user: test", "user: nobody"), "no user named 'nobody'"),
        (CLEAN.replace("6443", "port"), "is not a URL"),
        (CLEAN.replace("https", "ftp"), "is not a URL"),
        (CLEAN.replace("ca.crt", "gone.crt"), "cannot read its certificate-authority"),
        (CLEAN.replace("https://", "ftp://u:s3cret@"), "is not a URL"),
        (CLEAN.replace("ca.crt", "ca.crt, proxy-url: 'ftp://u:s3cret@a'"), "proxy-url is not"),
        (CLEAN.replace("ca.crt", "ca.crt, insecure-skip-tls-verify: true"), "remove one"),
        (CLEAN.replace("name: other", "name: test"), "two contexts named 'test'"),
        (CLEAN.replace("tokenFile: token", "token: [s3cret]"), "its token must be text"),
        (CLEAN.replace("tokenFile: token", "auth-provider: {name: gcp}"), "use an exec plugin"),
        (CLEAN.replace("tokenFile:", 'as: "a\\nb", tokenFile:'), "control character"),
        (CLEAN.replace("tokenFile:", "as-groups: [a], tokenFile:"), "need the field `as`"),
        (CLEAN.replace("tokenFile:", "client-certificate:"), "needs both"),
        (CLEAN.replace("ca.crt", "ca.crt, tls-server-name: [5]"), "must be text"),
        (CLEAN.replace("ca.crt", "ca.crt, insecure-skip-tls-verify: 'false'"), "without quotes"),
        ("current-context: x\ncontexts: 5", "its contexts must be a list"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_kubeconfig_names_the_file_and_the_cause_but_no_secret(path, text, cause):
    path.write_text(text)
    with pytest.raises(UsageError, match=cause) as caught:
        find_credentials(str(path))
    assert str(path) in str(caught.value)
    assert "s3cret" not in str(caught.value)


def test_the_order_of_sources_and_no_fall_through_from_a_bad_one(path, monkeypatch):
    with pytest.raises(UsageError, match="pass --kubeconfig"):
        find_credentials(None)

    (path.parent / ".kube").mkdir()
    (path.parent / ".kube/config").write_text(
        CLEAN.replace(": ca.", ": ../ca.").replace(": tok", ": ../tok")
    )
    assert find_credentials(None).namespace == "ops"

    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", path.parent)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    path.with_name("namespace").write_text("kube-system")
    assert find_credentials(None).server == "https://127.0.0.1:6443"

    home = path.parent / ".kube/config"
    home.write_text(CLEAN.replace("ca.crt", "gone.crt"))
    with pytest.raises(UsageError, match="cannot read its certificate-authority"):
        find_credentials(None)

    home.unlink()
    in_pod = find_credentials(None)
    assert (in_pod.server, in_pod.namespace) == ("https://[::1]:443", "kube-system")
    assert authorization(in_pod) == "Bearer secret"
    for no_cluster in ("", "current-context: c\ncontexts: [{name: c, context: {namespace: a}}]"):
        home.write_text(no_cluster)
        assert find_credentials(None).server == in_pod.server

    with pytest.raises(UsageError, match="No such file"):
        find_credentials(str(path))


def test_a_pod_without_a_mounted_account_uses_the_kubeconfig_in_its_home(path, monkeypatch):
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", path.parent / "not-mounted")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.2")
    with pytest.raises(UsageError, match="cannot read the token file"):
        authorization(find_credentials(None))
    (path.parent / ".kube").mkdir()
    (path.parent / ".kube/config").write_text(CLEAN.replace(": ca.", ": ../ca."))
    assert find_credentials(None).server == "https://127.0.0.1:6443"


def test_an_account_needs_only_its_token(path, monkeypatch):
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", path.parent)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.2")
    monkeypatch.setenv("POD_NAMESPACE", "ops")
    path.with_name("ca.crt").unlink()
    found = find_credentials(None)
    assert (found.namespace, authorization(found)) == ("ops", "Bearer secret")


@pytest.mark.parametrize("token", ["0123", "1e3", "1_000", "yes", "12:30", "2030-01-01"])
def test_text_without_quotes_keeps_its_spelling(path, token):
    path.write_text(CLEAN.replace("tokenFile: token", f"token: {token} "))
    assert authorization(find_credentials(str(path))) == f"Bearer {token}"
