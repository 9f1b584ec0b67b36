"""Finds a cluster and a user by kubectl's rules, and says plainly what is wrong with them."""

import base64
import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from superpod.kube.auth.kubeconfig import Fields, Kubeconfig, Pem
from superpod.kube.network.proxies import Proxy, choose_proxy, is_loopback, parse_proxy
from superpod.runtime.errors import UsageError
from superpod.runtime.settings import Address

log = logging.getLogger(__name__)

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"
_TLS_FIELDS = (
    "certificate-authority",
    "certificate-authority-data",
    "insecure-skip-tls-verify",
    "tls-server-name",
)

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Cluster:
    server: str
    """This is a URL without a password, a query or a final slash."""
    authority: Pem = field(default_factory=Pem)
    insecure: bool = False
    server_name: str = ""
    proxy: Proxy | None = None
    compression: bool = True
    plugin_config: Any = field(default=None, repr=False)


@dataclass(frozen=True, repr=False)
class User:
    name: str = ""
    token: str = ""
    token_file: Path | None = None
    basic: str = ""
    """This is the `Authorization` header for a user name and a password."""
    certificate: Pem = field(default_factory=Pem)
    key: Pem = field(default_factory=Pem)
    plugin: Fields | None = None
    oidc: Fields | None = None
    impersonation: Headers = ()


@dataclass(frozen=True)
class Credentials:
    origin: str
    """Messages use this to say where the credentials came from."""
    cluster: Cluster
    user: User
    namespace: str
    files: tuple[Path, ...] = ()
    context: str = ""

    @property
    def server(self) -> str:
        return self.cluster.server

    def read_again(self) -> "Credentials":
        """Read the same context from the files again, even if another has become current."""
        # A pipe can be read only once.
        if not self.files or any(path.exists() and not path.is_file() for path in self.files):
            return self
        found = _from_files(self.files, self.context)
        if found.server != self.server:
            raise UsageError(f"{self.origin} now names {found.server}; restart to use that server")
        return found


def checked_token(token: str, origin: str) -> str:
    """Refuse a malformed token now, since an HTTP library would quote the secret in its error."""
    text = token.strip()
    if not (text and text.isascii() and text.isprintable()):
        raise UsageError(f"{origin}: the token is empty, or is not one line of ASCII")
    return text


def basic_authorization(name: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}"


def find_credentials(kubeconfig: str | None, context: str | None = None) -> Credentials:
    """Use the kubeconfig given, else ~/.kube/config, else the pod's service account."""
    if kubeconfig:
        # For kubectl's flag, a colon is a part of the name.
        is_one = os.path.lexists(os.path.expanduser(kubeconfig))  # noqa: PTH111
        names = [kubeconfig] if is_one else kubeconfig.split(os.pathsep)
        paths = [Path(os.path.expanduser(name)) for name in names if name]  # noqa: PTH111
        return _from_files(tuple(paths) or (Path(),), context)
    default = Path(os.path.expanduser("~/.kube/config"))  # noqa: PTH111
    host = None if context else os.environ.get("KUBERNETES_SERVICE_HOST")
    if host and not _names_a_cluster(default):
        return _from_service_account(host, os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
    if not os.path.lexists(default):
        raise UsageError("no cluster to talk to: pass --kubeconfig, set KUBECONFIG or run in a pod")
    return _from_files((default,), context)


def _names_a_cluster(path: Path) -> bool:
    """Tell whether a kubeconfig's current context names a cluster.

    In a pod, kubectl writes a file without one when it is only told a namespace.
    """
    if not os.path.exists(path):  # noqa: PTH110
        return False
    config = Kubeconfig([path])
    name = config.current_context
    return bool(name) and config.entry("context", name).has("cluster")


def _from_service_account(host: str, port: str) -> Credentials:
    origin = "the pod's service account"
    authority, home = SERVICE_ACCOUNT / "ca.crt", SERVICE_ACCOUNT / "namespace"
    try:
        server = f"https://{Address(host, int(port))}"
        namespace = home.read_text().strip() if home.exists() else os.environ.get("POD_NAMESPACE")
        trusted = Pem(path=authority if authority.exists() else None, subject="cannot read")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot use {origin}: {error}") from None
    user = User(token_file=SERVICE_ACCOUNT / "token")
    return Credentials(origin, Cluster(server, trusted), user, namespace or "default")


def _from_files(paths: tuple[Path, ...], chosen: str | None) -> Credentials:
    # A list may name files that do not exist.
    config = Kubeconfig([path for path in paths if not _is_absent(path)] or paths)
    if not (name := chosen or config.current_context):
        raise UsageError(f"{config.origin}: current-context is not set")
    context = config.entry("context", name)
    fields = config.entry("cluster", context.text("cluster"))
    user_name = context.text("user")
    entry = config.find("user", user_name)
    user = _user(user_name, entry) if entry else User()
    has_secret = user != User(user.name, impersonation=user.impersonation)
    url = _server(fields, "https" if has_secret or any(map(fields.has, _TLS_FIELDS)) else "http")
    cluster = _cluster(fields, url)
    if url.scheme == "https" and user_name:
        config.entry("user", user_name)
    if has_secret and not _is_private(url, cluster.proxy):
        log.warning("%s is not https, so it gets no credentials", cluster.server)
        user = User(user.name, impersonation=user.impersonation)
    if url.username is not None:
        basic = basic_authorization(unquote(url.username), unquote(url.password or ""))
        user = replace(user, basic=basic, token="", token_file=None, plugin=None, oidc=None)
    namespace = context.text("namespace") or "default"
    return Credentials(config.origin, cluster, user, namespace, paths, name)


def _is_absent(path: Path) -> bool:
    try:
        path.stat()
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError)
    return False


def _is_private(url: SplitResult, proxy: Proxy | None) -> bool:
    """Tell whether what is sent to this URL stays hidden from the network."""
    direct = url.scheme == "http" and choose_proxy(url.geturl(), proxy) is None
    return url.scheme == "https" or (direct and is_loopback(url.hostname or ""))


def _server(fields: Fields, default_scheme: str) -> SplitResult:
    server = fields.text("server").strip()
    try:
        url = urlsplit(server if "://" in server else f"{default_scheme}://{server}")
        valid = bool(url.scheme in ("http", "https") and url.hostname and url.port != 0)
    except ValueError:
        valid = False
    if not valid or not server.isprintable() or " " in server:
        shown = server.rpartition("@")[2]
        fields.refuse(f"the server {shown!r} is not a URL such as https://host:6443")
    return url


def _cluster(fields: Fields, url: SplitResult) -> Cluster:
    try:
        proxy = parse_proxy(fields.text("proxy-url")) if fields.has("proxy-url") else None
    except ValueError as error:
        fields.refuse(f"its proxy-url {error}")
    extensions = {e.text("name"): e for e in fields.parts("extensions")}
    extension = extensions.get(_PLUGIN_EXTENSION)
    cluster = Cluster(
        f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}",
        proxy=proxy,
        compression=not fields.flag("disable-compression"),
        plugin_config=extension.value("extension") if extension else None,
    )
    if url.scheme == "http":
        return cluster
    authority = fields.pem("certificate-authority")
    insecure = fields.flag("insecure-skip-tls-verify")
    if authority and insecure:
        fields.refuse("it has a certificate-authority and insecure-skip-tls-verify; remove one")
    name = fields.text("tls-server-name")
    return replace(cluster, authority=authority, insecure=insecure, server_name=name)


def _user(name: str, fields: Fields) -> User:
    token, token_file = fields.text("token"), fields.path("tokenFile")
    login, password = fields.text("username"), fields.text("password")
    if login and (token or token_file):
        fields.refuse("the user has both a token and a username; remove one")
    certificate = fields.pem("client-certificate")
    key = fields.pem("client-key") if certificate else Pem()
    if certificate and not key:
        fields.refuse("the user needs both client-certificate and client-key")
    if fields.has("exec") and fields.has("auth-provider"):
        fields.refuse("the user has both exec and auth-provider; remove one")
    provider = fields.part("auth-provider")
    if fields.has("auth-provider") and provider.text("name") != "oidc":
        fields.refuse(f"kubectl has no auth-provider {provider.text('name')!r}; use an exec plugin")
    has_header = bool(token or token_file or login)
    return User(
        name,
        token,
        token_file,
        basic_authorization(login, password) if login else "",
        certificate,
        key,
        fields.part("exec") if fields.has("exec") and not (has_header or certificate) else None,
        provider.part("config") if fields.has("auth-provider") and not has_header else None,
        _impersonation(fields),
    )


def _impersonation(fields: Fields) -> Headers:
    extra = fields.part("as-user-extra")
    headers = [("Impersonate-Uid", fields.text("as-uid"))] if fields.has("as-uid") else []
    headers += [("Impersonate-Group", group) for group in fields.texts("as-groups")]
    for key in extra.values:
        header = "Impersonate-Extra-" + quote(str(key), safe="!#$&'*+^`|")
        headers += [(header, value) for value in extra.texts(key)]
    if fields.has("as"):
        headers.insert(0, ("Impersonate-User", fields.text("as")))
    elif headers:
        fields.refuse("the user's as-uid, as-groups and as-user-extra need the field `as`")
    if any(character < " " for _, value in headers for character in value):
        fields.refuse("a name to impersonate has a control character")
    return tuple((header, value.strip(" ")) for header, value in headers)
