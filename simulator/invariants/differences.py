"""Words how a stored object differs from what it should be."""

from collections.abc import Iterator


def differences(subject: str, **fields: tuple[object, object]) -> Iterator[str]:
    for field, (found, wanted) in fields.items():
        if found != wanted:
            yield f"{subject}: {field} is {str(found)[:200]}, not {str(wanted)[:200]}"
