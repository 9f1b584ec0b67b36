"""How kubeconfig files are found, parsed and merged."""

import json

import pytest
import yaml

from e2e.kubectl.pairing import CA

TEXT = """\
current-context: c
contexts:
- {name: c, context: {cluster: c, user: u}}
clusters:
- {name: c, cluster: {server: "SERVER", certificate-authority: ca.crt}}
users:
- name: u
  user: {token: secret}
"""


def with_user(user, before=""):
    return before + TEXT.replace("{token: secret}", user)


FORMS = {
    "windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": TEXT.encode("utf-16"),
    "tab-indented JSON": json.dumps(yaml.safe_load(TEXT), indent="\t"),
    "tab after a key": TEXT.replace("user: {", "user:\t{"),
    "broken second document": f"---\n{TEXT}---\n[",
    "unknown fields": with_user("{token: secret, a: =, b: 2030-13-01, c: !mine d}", "e: [1]\n"),
    "empty fields": with_user("{token: secret, exec: null, as: '', as-groups: [], tokenFile: }"),
    "repeated key": with_user("{token: first, token: secret}"),
    "names like dates": TEXT.replace(": c,", ": 2030-01-01,").replace(": c\n", ": '2030-01-01'\n"),
    "names like times": TEXT.replace("user: u", "user: '1:30'").replace("name: u", "name: 1:30"),
    "repeated anchor": with_user("*a", "x: &a {token: first}\nz: &a {token: secret}\n"),
    "merge, then a key": with_user("{<<: *a, token: secret}", "x: &a {token: first}\n"),
    "a key, then a merge": with_user("{token: first, <<: *a}", "x: &a {token: secret}\n"),
    "merged list": with_user("{<<: [{token: secret}, {token: second}]}"),
    "many aliases": f"x: &a {{a: b}}\nz: [{'*a, ' * 2000}]\n{TEXT}",
    "broken unused entry": f"{TEXT}- {{name: other, user: {{client-certificate: absent}}}}\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_file(pair, form):
    text, encoding = FORMS[form], "utf-16" if form == "powershell" else "utf-8"
    text = text.decode(encoding) if isinstance(text, bytes) else text
    pair.files["kube/config"] = text.replace("SERVER", pair.cluster["server"]).encode(encoding)
    assert pair.both_work()["authorization"] == "Bearer secret"


def test_nested_aliases(pair):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
    pair.files["kube/config"] = f"a0: &a0 [x]\n{levels}" + yaml.safe_dump(pair.config())
    pair.both_fail("its aliases stand for more than")


def test_the_first_file_gives_an_entry_whole_and_paths_follow_their_own_file(pair):
    first = {"current-context": "", "users": [{"name": "u", "user": {"tokenFile": "token"}}]}
    pair.files |= {"a/config": json.dumps(first), "a/token": "first\n", "empty": ""}
    pair.files["last"] = "current-context: other"
    pair.user = {"token": "second", "as": "nobody"}
    pair.prepare()
    (pair.folder / "dangling").symlink_to("nowhere")
    names = ("absent", "dangling", "empty", "a/config", "kube/config", "a/config", "last")
    pair.variables["KUBECONFIG"] = ":" + "::".join(str(pair.folder / name) for name in names)
    seen = pair.both_work()
    assert (seen["authorization"], "impersonate-user" in seen) == ("Bearer first", False)


def test_the_default_file_and_a_chosen_context(pair):
    pair.files[".kube/config"] = json.dumps(pair.config() | {"current-context": ""})
    pair.files[".kube/ca.crt"] = CA.cert_pem.bytes()
    pair.variables["KUBECONFIG"], pair.context = "", "c"
    pair.both_work()
    pair.context = "other"
    pair.both_fail("no context named 'other'")


def test_a_path_is_relative_to_a_link_and_not_to_its_target(pair, monkeypatch):
    pair.cluster["certificate-authority"] = "../trusted.crt"
    pair.files |= {"home/trusted.crt": CA.cert_pem.bytes()}
    pair.prepare()
    (pair.folder / "home/link").symlink_to(pair.path.parent)
    monkeypatch.chdir(pair.folder)
    pair.variables["KUBECONFIG"] = "home/link/config"
    pair.both_work()


def test_two_entries_of_one_name(pair):
    config = pair.config()
    config["users"].append({"name": "u", "user": {"token": "other"}})
    pair.files["kube/config"] = json.dumps(config)
    pair.both_fail("two users named 'u'")


@pytest.mark.parametrize(
    ("ending", "path"),
    [("/", ""), ("/k8s/clusters/c-1", "/k8s/clusters/c-1"), ("/a/?b=c#d", "/a")],
)
def test_a_server_below_a_path(pair, ending, path):
    pair.cluster["server"] += ending
    assert pair.both_work()["path"] == f"{path}/version"


def test_a_server_without_a_scheme_or_a_user_as_for_kubectl_proxy(pair):
    pair.serve(None)
    pair.cluster = {"server": pair.address}
    pair.files["kube/config"] = json.dumps(pair.config() | {"users": None})
    pair.both_work()


@pytest.mark.parametrize("disabled", [False, True])
def test_compression(pair, disabled):
    pair.cluster["disable-compression"] = disabled
    assert pair.both_work()["gzip"] is not disabled
