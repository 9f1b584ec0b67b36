"""Reads, merges and updates kubeconfig files, and checks the types of their fields."""

import base64
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn, Self

import yaml

from superpod.api.go_yaml import first_document, parse_scalar
from superpod.runtime.errors import UsageError

_LARGEST_FILE = 16 * 1024 * 1024


class _Unquoted(str):
    """Keeps a scalar's spelling until its field's type is known, so `token: 0123` is not 83."""


def read_file(path: Path, subject: str) -> bytes:
    """Read a file of limited size. `subject` starts the message of a `UsageError`."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"{subject} {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > _LARGEST_FILE:
        raise UsageError(f"{subject} {path}: larger than the limit of 16 MiB")
    return data


@dataclass(frozen=True)
class Pem:
    """Holds certificates or a key, given in place or as a file. It is false if there are none."""

    data: bytes = field(default=b"", repr=False)
    path: Path | None = None
    subject: str = ""

    def __bool__(self) -> bool:
        return bool(self.data or self.path)

    def read(self) -> bytes:
        return read_file(self.path, self.subject) if self.path else self.data


@dataclass(frozen=True)
class Fields:
    """Reads one mapping of a kubeconfig. An empty field is absent, and an unknown one ignored."""

    values: Mapping[str, Any] = field(repr=False)
    file: Path

    def refuse(self, cause: str) -> NoReturn:
        raise UsageError(f"kubeconfig {self.file}: {cause}") from None

    def has(self, key: str) -> bool:
        return self.values.get(key) not in (None, "")

    def text(self, key: str) -> str:
        return str(self._get(key, str, "text") or "")

    def texts(self, key: str) -> tuple[str, ...]:
        items = self._get(key, list, "a list") or ()
        if not all(isinstance(item, str | None) for item in items):
            self.refuse(f"its {key} must be a list of text")
        return tuple(str(item or "") for item in items)

    def flag(self, key: str) -> bool:
        value = self.value(key) if self.has(key) else False
        if not isinstance(value, bool):
            self.refuse(f"its {key} must be true or false, without quotes")
        return value

    def value(self, key: str) -> Any:
        """Return a field of any type, as YAML would read it."""
        return _with_types(self.values.get(key))

    def part(self, key: str) -> Self:
        return replace(self, values=self._get(key, dict, "a mapping") or {})

    def parts(self, key: str) -> list[Self]:
        items = self._get(key, list, "a list") or ()
        if not all(isinstance(item, dict | None) for item in items):
            self.refuse(f"its {key} must be a list of mappings")
        return [replace(self, values=item) for item in items if item]

    def path(self, key: str) -> Path | None:
        """Resolve a path from the kubeconfig's folder.

        As in kubectl, `..` is removed before a link is followed.
        """
        if not (name := self.text(key)):
            return None
        return Path(name if Path(name).is_absolute() else os.path.abspath(self.file.parent / name))  # noqa: PTH100

    def pem(self, key: str) -> Pem:
        if not (text := self.text(f"{key}-data")):
            pem = Pem(path=self.path(key), subject=f"kubeconfig {self.file}: cannot read its {key}")
            pem.read()
            return pem
        try:
            data = text.encode() if "-----" in text else base64.b64decode(text)
        except ValueError:
            data = b""
        if b"-----" not in data:
            self.refuse(f"its {key}-data is not base64 of a PEM file")
        return Pem(data)

    def _get(self, key: str, kind: type, wanted: str) -> Any:
        if self.has(key) and not isinstance(self.values[key], kind):
            self.refuse(f"its {key} must be {wanted}")
        return self.values.get(key)


class Kubeconfig:
    """Merges several files. The first that has an entry, or a current context, gives it whole."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.origin = f"kubeconfig {os.pathsep.join(map(str, paths))}"
        self._files = [_parse(path) for path in dict.fromkeys(paths)]

    @property
    def current_context(self) -> str:
        return next(filter(None, (file.text("current-context") for file in self._files)), "")

    def find(self, kind: str, name: str) -> Fields | None:
        for file in self._files:
            found = [e.part(kind) for e in file.parts(f"{kind}s") if e.text("name") == name]
            if any(other != found[0] for other in found):
                file.refuse(f"it has two {kind}s named {name!r}")
            if found:
                return found[0]
        return None

    def entry(self, kind: str, name: str) -> Fields:
        if (found := self.find(kind, name)) is None:
            raise UsageError(f"{self.origin}: there is no {kind} named {name!r}")
        return found


def store_provider_config(path: Path, user: str, changes: Mapping[str, str]) -> None:
    """Change the `auth-provider` of a user, under the lock file that kubectl takes."""
    lock = path.with_name(f"{path.name}.lock")
    try:
        target = path.resolve()
        if not target.is_file():
            raise UsageError(f"kubeconfig {path}: not a regular file")
        lock.touch(0o600, exist_ok=False)
        try:
            # This copy gives each use of an alias its own value.
            config = _with_types(_parse(path).values, keep_spelling=True)
            for entry in Fields(config, path).parts("users"):
                provider = entry.part("user").part("auth-provider").values
                if entry.text("name") == user and provider.get("config"):
                    provider["config"].update(changes)
            _replace(target, yaml.dump(config, Dumper=_Dumper, sort_keys=False).encode())
        finally:
            lock.unlink()
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or path}: {error.strerror}") from None


class _Dumper(yaml.SafeDumper):
    """Writes text with quotes only where it needs them, so that no value changes its type."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, _Unquoted):
            tag = self.resolve(yaml.ScalarNode, data, (True, False))
            return self.represent_scalar(tag, str(data))
        if isinstance(data, str) and data and parse_scalar(data) is not data:
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)


def _replace(path: Path, data: bytes) -> None:
    """Replace a file's content in one step, and keep its owner and permissions."""
    before = path.stat()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        new = Path(folder, path.name)
        with new.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.chown(new, before.st_uid, before.st_gid)
        new.chmod(before.st_mode)
        new.replace(path)


def _parse(path: Path) -> Fields:
    data = read_file(path, "kubeconfig")
    # JSON may be indented with tabs, which YAML forbids.
    if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        data = data.replace(b"\t", b" ")
    try:
        config = first_document(data, _Unquoted)
    except ValueError as error:
        raise UsageError(f"kubeconfig {path}: {error}") from None
    if not isinstance(config, dict | None):
        raise UsageError(f"kubeconfig {path}: expected a mapping with clusters, users and contexts")
    return Fields(config or {}, path)


def _with_types(value: Any, *, keep_spelling: bool = False) -> Any:
    if isinstance(value, dict):
        return {str(k): _with_types(v, keep_spelling=keep_spelling) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_types(item, keep_spelling=keep_spelling) for item in value]
    return parse_scalar(str(value)) if isinstance(value, _Unquoted) and not keep_spelling else value
