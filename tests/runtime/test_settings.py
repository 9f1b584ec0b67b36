import pytest

from superpod.output.text import one_line
from superpod.runtime.settings import parse_address, parse_boolean, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("500ms", 0.5),
        ("5s", 5),
        ("5m", 300),
        ("1h30m", 5400),
        ("1.5s", 1.5),
        ("0", 0),
        (" 5s\n", 5),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "5", "-5s", "5 s", "5sec", "s", "1e3s", "9999999h", "\u0665s"]
)
def test_bad_durations(text):
    with pytest.raises(ValueError, match=r"not a duration|more than a year"):
        parse_duration(text)


def test_booleans_read_as_in_go():
    assert all(map(parse_boolean, ["true", "True", "TRUE", "t", "T", "1"]))
    assert not any(map(parse_boolean, ["false", "False", "FALSE", "f", "F", "0"]))
    for text in ("yes", "on", "tRUE", "2", " true"):
        with pytest.raises(ValueError, match="neither true nor false"):
            parse_boolean(text)


@pytest.mark.parametrize(
    ("text", "address"),
    [(":9102", ("", 9102)), ("localhost:0", ("localhost", 0)), ("[::1]:80", ("::1", 80))],
)
def test_addresses(text, address):
    assert parse_address(text) == address
    assert str(parse_address(text)) == text


@pytest.mark.parametrize("text", ["9102", "host", ":65536", "::1:80", "http://host:80"])
def test_bad_addresses(text):
    with pytest.raises(ValueError, match="not HOST:PORT"):
        parse_address(text)


def test_text_cannot_break_out_of_its_log_line():
    assert one_line("节点\nERROR \x1b[2J\u2028") == "节点\\nERROR \\x1b[2J\\u2028"
