"""Which failed reads are repeated."""

import asyncio

import pytest

AT_ONCE = {"Retry-After": "0"}


@pytest.fixture
def delays(monkeypatch):
    """Our client's waits are noted here, and take no time."""
    sleep, noted = asyncio.sleep, []
    monkeypatch.setattr(asyncio, "sleep", lambda delay: noted.append(delay) or sleep(0))
    return noted


@pytest.mark.usefixtures("delays")
@pytest.mark.parametrize(
    "answers",
    [
        [(429, AT_ONCE)] * 10,
        [(503, AT_ONCE), (500, AT_ONCE)],
        ["close"],
        ["reset"],
        [(307, {"Location": "/elsewhere"})],
    ],
    ids=lambda answers: str(answers[0]),
)
def test_a_read_gets_past(pair, answers):
    pair.answers = answers
    pair.both_work()
    assert len(pair.api.seen) == len(answers) + 1


@pytest.mark.usefixtures("delays")
@pytest.mark.parametrize(
    "answers",
    [[(429, AT_ONCE)] * 11, [(503, {})], [(403, AT_ONCE)], [(401, {})]],
    ids=lambda answers: str(answers[0]),
)
def test_a_read_ends_at(pair, answers):
    pair.answers = answers
    pair.both_fail(str(answers[0][0]))
    assert len(pair.api.seen) == len(answers)


def test_the_delay_is_kept(pair, delays):
    pair.answers = [(503, {"Retry-After": "7"}), (429, {"Retry-After": "3"})]
    assert pair.ours()[0] is None
    assert [delay for delay in delays if delay] == [7, 3]
