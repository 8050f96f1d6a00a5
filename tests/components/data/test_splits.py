import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from components.data.splits import TEST, TRAIN, VALIDATION, assign, folds, thinned
from components.data.store import NO_LABEL

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)
ROWS = st.lists(
    st.tuples(st.sampled_from([0, 0, 0, 1, 2]), st.integers(0, 25), st.integers(-1, 3)), min_size=1
)


def split(strata, given=None, groups=None):
    strata = np.array(strata)
    given = np.zeros(len(strata), np.int8) if given is None else np.array(given, np.int8)
    return assign(given, np.arange(len(strata)) if groups is None else np.array(groups), strata)[0]


def counts(splits):
    return np.bincount(splits, minlength=3).tolist()


@quick
@given(ROWS)
def test_groups_stay_whole_and_training_is_never_empty(rows):
    given_splits, groups, strata = np.array(rows).T
    splits = split(strata, given_splits, groups)
    assert len(set(zip(groups, splits, strict=True))) == len(set(groups))
    assert TRAIN in splits
    if set(groups) - set(groups[given_splits != TRAIN]):
        assert (splits >= given_splits).all()


@quick
@given(ROWS)
def test_every_class_is_trained_on_and_a_source_tests_only_labeled_groups(rows):
    _, groups, strata = np.array(rows).T
    splits = split(strata, groups=groups)
    assert set(strata[splits == TRAIN]) >= set(strata) - {NO_LABEL}
    splits = assign(np.zeros(len(strata), np.int8), groups, strata, labels_to_come=False)[0]
    assert set(groups[splits == TEST]) <= set(groups[strata != NO_LABEL])


@quick
@given(st.lists(st.integers(1, 60), min_size=1, max_size=6))
def test_each_class_gives_its_share(sizes):
    strata = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    splits = split(strata)
    for name, size in enumerate(sizes):
        _, validation, test = counts(splits[strata == name])
        assert abs(test - 0.2 * size) <= 1
        assert abs(validation - 0.1 * size) <= 1


def test_shares_and_caps():
    assert counts(split([0] * 100)) == [70, 10, 20]
    assert counts(split([0] * 60_000)) == [45_000, 5_000, 10_000]
    assert counts(split([NO_LABEL] * 100)) == [70, 10, 20]
    assert counts(split([0] * 100, groups=np.arange(100) // 10)) == [70, 10, 20]
    assert [counts(split([0] * count)) for count in (1, 2, 3)] == [[1, 0, 0], [1, 0, 1], [1, 1, 1]]


def test_given_splits():
    def with_given(*sizes):
        return counts(split([0] * sum(sizes), np.repeat([TRAIN, VALIDATION, TEST], sizes)))

    assert with_given(50, 3, 7) == [50, 3, 7]
    assert with_given(50, 0, 7) == [45, 5, 7]
    assert with_given(50, 3, 0) == [45, 5, 3]
    assert with_given(0, 0, 50) == [35, 5, 10]


def test_thinning_keeps_proportions_and_rare_classes():
    splits, strata = (
        np.repeat([TRAIN, VALIDATION, TEST, TRAIN], [700, 100, 200, 1]),
        np.repeat([0, 1], [1000, 1]),
    )
    kept = thinned(splits, strata, 101, strata < 0)
    assert counts(splits[kept]) == [71, 10, 20]
    assert kept[-1]
    assert splits[thinned(splits, strata, 1, strata < 0)].tolist() == [TRAIN]


def test_many_labels_leave_a_quarter_to_unlabeled_images():
    for unlabeled, wanted in ((1000, 25), (10, 10)):
        strata = np.repeat([0, NO_LABEL], [1000, unlabeled])
        kept = thinned(split(strata), strata, 100, strata == 0)
        assert (kept.sum(), kept[1000:].sum()) == (100, wanted)


def test_folds_keep_a_group_together_and_spread_a_class():
    labels, groups = np.repeat([0, 1], 24), np.arange(48) // 3
    found = folds(labels, groups, 4)
    assert len(set(zip(groups, found, strict=True))) == 16
    assert np.bincount(4 * labels + found).tolist() == [6] * 8


def test_a_target_with_a_few_labels_keeps_test_images_for_more():
    strata = np.where(np.arange(400) < 10, 0, NO_LABEL)
    assert np.sum(assign(np.zeros(400, np.int8), np.arange(400), strata)[0] == TEST) == 80
