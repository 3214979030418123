"""The choice of a pass's width, against modelled machines. No clock is read."""

import random

import pytest

from tabby_grammar.server.pacing import DraftRecord, Pacer

# The cost of a pass, by its rows and width.
MACHINES = {
    "gpu": lambda rows, width: 1 + rows * width / 400,
    "cpu": lambda rows, width: max(1 + rows * width / 12, rows * width / 6),
    "dear second token": lambda rows, width: 1 if width == 1 else 2 + width / 50,
    "proportional": lambda rows, width: rows * width,
}


def speedup(cost, rows, accuracy, *, pacer=None, passes=2000, noise=0.2):
    """Tokens a second, as a multiple of those without drafts."""
    draw, pacer = random.Random(0), pacer or Pacer()
    records = [DraftRecord() for _ in range(rows)]
    tokens = seconds = 0
    for _ in range(passes):
        lengths = [draw.choice([0, 0, 1, 3, 5, 8]) for _ in records]
        width = pacer.width([(length, record.accuracy) for length, record in zip(lengths, records, strict=True)])
        assert 1 <= width <= max(lengths) + 1
        for length, record in zip(lengths, records, strict=True):
            written = []
            while len(written) < min(length + 1, width) and all(written):
                written.append(int(draw.random() < accuracy))
            record.judge([1] * length, written)
            tokens += len(written)
        seconds += cost(rows, width)
        pacer.note(rows, width, cost(rows, width) * (1 + noise * draw.random()))
    return tokens / seconds / (rows / cost(rows, 1))


@pytest.mark.parametrize(
    ("machine", "rows", "least"), [("gpu", 1, 2.2), ("gpu", 16, 1.7), ("cpu", 1, 1.8), ("dear second token", 1, 1.3)]
)
def test_good_drafts_are_used_where_they_pay(machine, rows, least):
    assert speedup(MACHINES[machine], rows, 0.85) > least


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("rows", [1, 4, 16])
@pytest.mark.parametrize("accuracy", [0, 0.4, 0.85])
def test_drafts_never_cost_much(machine, rows, accuracy):
    assert speedup(MACHINES[machine], rows, accuracy, passes=1000) > 0.97


def test_drafts_come_back_when_the_machine_has_room_again():
    pacer = Pacer()
    assert speedup(MACHINES["proportional"], 4, 0.85, pacer=pacer) < 1.01
    assert speedup(MACHINES["gpu"], 4, 0.85, pacer=pacer) > 1.6


def test_a_sequence_stops_making_drafts_that_take_longer_than_they_save():
    def drafts_made(tokens):
        record, made = DraftRecord(), 0
        for _ in range(1000):
            if record.can_afford_draft():
                record.spend(0.3)
                made += 1
            record.earn(1.0, tokens)
        return made

    assert 90 < drafts_made(tokens=1) < 110
    assert drafts_made(tokens=2) == 1000
