import pytest

from superpod.api.go_yaml import first_document
from superpod.api.scheduler import parse_scheduler_config
from superpod.kube.auth.credentials import find_credentials
from superpod.runtime.errors import UsageError


def nested(first, template):
    """Build nine levels, each of which names the one before nine times."""
    levels = [f"a{n + 1}: &a{n + 1} " + template % ", ".join([f"*a{n}"] * 9) for n in range(9)]
    return "\n".join([f"a0: &a0 {first}", *levels])


EXCESSIVE = {
    "lists": (nested("[x]", "[%s]") + "\ncurrent-context: *a9", "more than 400000 values"),
    "merges": (nested("{x: y}", "{<<: [%s]}"), "more than 400000 values"),
    "text": (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 1000}]", "more than 16 MiB"),
    "cycle": ("a: &a [*a]", "no complete anchor"),
    "depth": ("a: " + "[" * 200 + "]" * 200, "deeper than 100 levels"),
    "aliased depth": (
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)),
        "deeper than 100 levels",
    ),
}


@pytest.mark.timeout(10)
@pytest.mark.parametrize(("text", "cause"), EXCESSIVE.values(), ids=EXCESSIVE)
def test_a_small_file_that_stands_for_a_huge_one_is_refused_at_once(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UsageError, match=f"config: .* at line .*{cause}"):
        find_credentials(str(tmp_path / "config"))
    with pytest.raises(ValueError, match=f"a.conf .* at line .*{cause}"):
        parse_scheduler_config({"a.conf": text})


def test_many_harmless_aliases_are_read():
    text = (
        f"actions: allocate\ngang: &gang {{name: gang}}\ntiers: [{{plugins: [{'*gang, ' * 50}]}}]"
    )
    (tier,) = parse_scheduler_config({"a.conf": text}).tiers
    assert [plugin.name for plugin in tier.plugins] == ["gang"] * 50


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[y, No, 'yes', !!str on, ~, '']", [True, False, "yes", "on", None, ""]),
        ("[010, 0x10, 1_000, 1e3, -.5, 09]", [8, 16, 1000, 1000.0, -0.5, 9.0]),
        ("[2030-13-01, 1:30, =, 1.2.3, <<]", ["2030-13-01", "1:30", "=", "1.2.3", "<<"]),
        ("[&a 1, &a 2, *a]", [1, 2, 2]),
        ("{<<: [{a: 1, b: 1}, {a: 2, c: 2}], b: 3}", {"a": 1, "b": 3, "c": 2}),
        ("---\n---\na:\t1\n---\n[", {"a": 1}),
        ("# nothing", None),
    ],
)
def test_values_mean_what_they_mean_in_go(text, value):
    assert first_document(text) == value
