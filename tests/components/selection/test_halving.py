import collections

import numpy as np
import pytest

from components.selection import halving
from components.selection.judge import LABELS, Judge

TRUTH = np.arange(200) % 2
JUDGE = Judge(LABELS, (), TRUTH)


def answers(wrong, first=0):
    said = np.where(np.isin(np.arange(200), range(first, first + wrong)), 1 - TRUTH, TRUTH)
    return 0.1 + 0.8 * np.eye(2)[said]


def halve(mistakes, has_time=lambda: True):
    ran = collections.defaultdict(list)
    found = halving.halve(
        len(mistakes), lambda i, share: ran[i].append(share) or answers(mistakes[i]), JUDGE, has_time
    )
    return found, ran


def test_the_best_get_the_most_of_a_trial():
    standings, ran = halve([50, 30, 90, 10, 40, 20])
    assert {index: max(shares) for index, shares in ran.items()} == {
        0: 0.25,
        1: 0.5,
        2: 0.25,
        3: 1,
        4: 0.25,
        5: 1,
    }
    assert halving.winner(standings) == 3


@pytest.mark.parametrize("count", [2, 3, 9, 41])
def test_every_candidate_enters_once(count):
    standings, ran = halve(range(count, 0, -1))
    assert all(shares.count(0.25) == 1 for shares in ran.values()) and len(ran) == count
    assert halving.winner(standings) == count - 1


@pytest.mark.parametrize(("turns", "entered", "best"), [(0, 1, 0), (1, 2, 1), (4, 4, 3)])
def test_a_deadline_leaves_the_best_of_those_that_ran_alike(turns, entered, best):
    left = iter([True] * turns)
    standings, _ = halve([40, 30, 20, 10], lambda: next(left, False))
    assert (len(standings), halving.winner(standings)) == (entered, best)


def test_a_seeded_candidate_reaches_the_final_and_can_lose_it():
    standings = halving.halve(
        6, lambda index, share: answers(60 - 10 * index), JUDGE, lambda: True, seeded=True
    )
    assert (standings[0].rounds, halving.winner(standings, [0])) == (3, 5)


def test_a_preferred_candidate_stays_unless_it_is_clearly_worse():
    def winner(*found, errors=1):
        standings = {i: halving.Standing(3, x) for i, x in enumerate(JUDGE.marks(found))}
        return halving.winner(standings, [0], errors)

    assert winner(answers(21), answers(20, first=100)) == 0
    assert winner(answers(40), answers(20, first=100)) == 1
    assert [winner(answers(30), answers(20, first=100), errors=x) for x in (1, 2)] == [1, 0]
