"""Who the server takes the client for."""

import base64
import json
import time

import pytest
import yaml

from e2e.kubectl.pairing import CA, encoded, serving
from e2e.kubectl.peers import Issuer
from superpod.cli.oneshot import with_cluster

CLIENT = CA.create_child_ca().issue_cert("client.test")
CHAIN = b"".join(pem.bytes() for pem in CLIENT.cert_chain_pems)
BASIC = f"Basic {encoded('me:pä:ss'.encode())}"


@pytest.mark.parametrize(
    ("user", "authorization", "certificate"),
    [
        ({"tokenFile": "token"}, "Bearer filed", False),
        ({"tokenFile": "token", "token": "inline"}, "Bearer filed", False),
        ({"tokenFile": "absent", "token": "inline"}, "Bearer inline", False),
        ({"username": "me", "password": "pä:ss"}, BASIC, False),
        ({"client-certificate": "crt", "client-key": "key"}, None, True),
        ({"client-certificate": "both", "client-key": "both", "token": "t"}, "Bearer t", True),
        ({"client-certificate-data": encoded(CHAIN), "client-key": "key"}, None, True),
        ({"client-key": "absent", "token": "t"}, "Bearer t", False),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_stored_credentials(pair, user, authorization, certificate):
    key = CLIENT.private_key_pem.bytes()
    pair.files |= {"kube/token": " filed\r\n", "kube/crt": CHAIN, "kube/key": key}
    pair.files["kube/both"] = key + CHAIN
    pair.user = user
    seen = pair.both_work()
    assert (seen.get("authorization"), "certificate" in seen) == (authorization, certificate)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"tokenFile": "absent"}, "cannot read the token file"),
        ({"token": "secret\nline"}, "not one line"),
        ({"token": "secret", "username": "me"}, "both a token and a username"),
        ({"client-certificate": "crt"}, "needs both"),
        ({"client-certificate": "crt", "client-key": "key"}, "do not belong together"),
        ({"token": "secret", "as-groups": ["a"]}, "need the field `as`"),
        ({"auth-provider": {"name": "gcp"}}, "use an exec plugin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_credentials(pair, user, cause):
    pair.files |= {"kube/crt": CHAIN, "kube/key": CA.private_key_pem.bytes()}
    pair.user = user
    pair.both_fail(cause)


def test_a_password_in_the_url(pair):
    pair.cluster["server"] = f"https://me:p%C3%A4%3Ass@{pair.address}"
    assert pair.both_work()["authorization"] == BASIC


def test_plain_http_to_another_host_carries_no_credentials(pair):
    pair.serve(None, name="0.0.0.0")
    pair.user["as"] = "somebody"
    seen = pair.both_work()
    assert ("authorization" in seen, seen["impersonate-user"]) == (False, "somebody")


IMPERSONATION = {
    "as": "Zoë",
    "as-uid": "7",
    "as-groups": ["b", "a"],
    "as-user-extra": {"example.com/a b%ä!": ["1", "2"], "scopes": ["view"]},
}


def test_impersonation(pair):
    pair.user |= IMPERSONATION
    assert pair.both_work()["impersonate-user"] == "Zoë"


def jwt(lifetime):
    claims = json.dumps({"exp": int(time.time() + lifetime), "name": "?>?>"}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


def use_oidc(pair, config, *, in_form=False):
    tokens = {"access_token": "a", "id_token": jwt(7200), "refresh_token": "new"}
    issuer = pair.start(Issuer, serving(), tokens=tokens, in_form=in_form)
    config = config | {
        "idp-issuer-url": f"https://127.0.0.1:{issuer.port}/realm/",
        "idp-certificate-authority-data": encoded(CA.cert_pem),
        "client-id": "my client",
        "client-secret": "a&b",
    }
    pair.user = {"auth-provider": {"name": "oidc", "config": config}}
    return tokens


def test_a_valid_oidc_token(pair):
    use_oidc(pair, {"id-token": (token := jwt(3600))})
    assert pair.both_work()["authorization"] == f"Bearer {token}"


@pytest.mark.parametrize(("lifetime", "in_form"), [(5, False), (None, True)])
def test_oidc_tokens_are_renewed_and_stored_for_kubectl(pair, lifetime, in_form):
    stored = {"refresh-token": "old"} | ({"id-token": jwt(lifetime)} if lifetime else {})
    tokens = use_oidc(pair, stored, in_form=in_form)
    pair.files["kube/config"] = yaml.safe_dump(pair.config())
    assert pair.both_work()["authorization"] == f"Bearer {tokens['id_token']}"
    pair.user["auth-provider"]["config"] |= {"id-token": tokens["id_token"], "refresh-token": "new"}
    assert yaml.safe_load(pair.path.read_text()) == pair.config()
    assert pair.path.stat().st_mode & 0o777 == 0o700
    assert {path.name for path in pair.path.parent.iterdir()} == {"ca.crt", "config"}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"id-token": jwt(-1)}, "no refresh-token"),
        ({"refresh-token": "void"}, "did not renew the token: invalid_grant"),
        ({"id-token": "secret"}, "no JWT"),
    ],
    ids=["expired", "refused", "malformed"],
)
def test_oidc_without_a_way_to_a_token(pair, config, cause):
    use_oidc(pair, config)
    pair.both_fail(cause)


@pytest.mark.control_plane
def test_a_real_server_takes_both_for_the_same_impersonated_user(cluster, tmp_path):
    admin = json.loads(cluster.kubeconfig.read_text())["users"][0]["user"]
    path = cluster.write_kubeconfig(tmp_path / "config", admin | IMPERSONATION)
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    url = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    ours = with_cluster(str(path), None, lambda api: api.exchange("POST", url, {}, review))
    theirs = cluster.run("kubectl", "--kubeconfig", path, "auth", "whoami", "-ojson").stdout
    assert json.loads(ours)["status"] == json.loads(theirs)["status"]
    assert json.loads(ours)["status"]["userInfo"]["extra"] == IMPERSONATION["as-user-extra"]
