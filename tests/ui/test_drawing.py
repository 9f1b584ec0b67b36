import re
from typing import get_args

from superpod.output.drawing import CELL, Mark, NodeUse, Tag, matrix, ring


def nodes(count):
    return [Mark(f"node{number}", "free") for number in range(count)]


def test_every_use_and_every_gang_has_a_sign_of_its_own():
    signs = [Mark("n", use).sign for use in get_args(NodeUse) if use != "gang"]
    signs += [Mark("n", "gang", (Tag(number),)).sign for number in range(1000)]
    assert len(set(signs)) == len(signs)
    assert [Tag(n).letters for n in (0, 25, 26, 701, 702)] == ["A", "Z", "AA", "ZZ", "AAA"]


def test_a_ring_draws_faults_last_and_no_line_between_two_domains():
    states = {(0, 1): "missing", (0, 2): "apart"}
    drawn = ring(nodes(3), lambda *pair: states.get(pair, "up"))
    assert [line.state for line in drawn.lines] == ["up", "missing"]
    assert drawn.badges == drawn.lines[1:]


def test_a_matrix_covers_each_pair_once_in_few_strokes():
    def state(one, other):
        return "missing" if {one, other} == {7, 300} or 100 in (one, other) else "up"

    drawn, cells = matrix(nodes(384), state), []
    for kind, path in drawn.paths.items():
        for x, y, length in re.findall(r"M(\d+) (\d+)h(\d+)", path):
            columns = range(int(x) // CELL, (int(x) + int(length)) // CELL)
            cells += [(int(y) // CELL, column, kind) for column in columns]
    assert sorted(cells) == [(a, b, state(a, b)) for a in range(384) for b in range(384) if a != b]
    assert sum(map(len, drawn.paths.values())) < 40_000
    assert len(drawn.faults) == 2
