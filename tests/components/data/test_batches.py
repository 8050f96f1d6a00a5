import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from components.data.batches import Sampler, Stream, halves
from components.data.store import Subset


def subset(labels):
    return Subset(np.zeros(0), np.arange(len(labels)), np.array(labels))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 40), st.integers(1, 50))
def test_each_pass_holds_every_item_once_wherever_it_is_resumed(count, size):
    stream = Stream(count, 0, "test")
    batches = [stream.batch(step, size) for step in range(count)]
    assert all(sorted(each) == list(range(count)) for each in np.concatenate(batches).reshape(size, count))
    np.testing.assert_array_equal(Stream(count, 0, "test").batch(count - 1, size), batches[-1])


def test_seed_purpose_and_pass_each_change_the_order():
    orders = [
        Stream(30, seed, purpose).batch(step, 30) for seed in (0, 1) for purpose in "ab" for step in (0, 1)
    ]
    assert len({tuple(order) for order in orders}) == 8


def test_few_labels_fill_their_share_of_a_batch():
    for labels, expected in (
        ([0, 1] + [-1] * 98, 4),
        ([0] * 75 + [-1] * 25, 12),
        ([-1] * 3, 0),
        ([1] * 3, 16),
    ):
        batch = Sampler(subset(labels), 0, "test", labeled_share=0.25).batch(7, 16)
        assert (len(batch), len(batch.labeled)) == (16, expected)


def test_halves_are_disjoint_and_share_out_each_class():
    first, second = halves(subset([0] * 10 + [1] * 2 + [-1] * 7), 0, "test")
    assert sorted([*first.rows, *second.rows]) == list(range(19))
    assert [np.bincount(half.labeled.labels).tolist() for half in (first, second)] == [[5, 1], [5, 1]]
