"""Seeded splits that keep related images together.

Images come in the order of their seeded hashes, and nothing here looks at anything else but `strata`: the
class for a stratified split, 0 for a blind one, and `NO_LABEL` for an image that has no label.
"""

import collections
import itertools

import numpy as np

from components.data.store import NO_LABEL, SPLITS, ranks

TRAIN, VALIDATION, TEST = range(len(SPLITS))
SHARES = {TEST: 0.2, VALIDATION: 0.1}
MOST = {TEST: 10_000, VALIDATION: 5_000}
_MOST_TO_LABEL, _FEW_TEST_LABELS = 1000, 50  # test images without a label, and with one


def assign(
    given: np.ndarray, groups: np.ndarray, strata: np.ndarray, labels_to_come: bool = True
) -> tuple[np.ndarray, list[str]]:
    """Each image's split, and warnings.

    Args:
        given: the split that the data gives each image; `TRAIN` where it gives none.
        groups: small whole numbers. Images with the same one stay together.
        strata: see above. Each keeps an image in training, unless `given` rules that out.
        labels_to_come: whether unlabeled images are kept for testing, where the test labels are few.
    """
    warnings = []
    furthest = np.zeros(groups.max() + 1, np.int8)
    np.maximum.at(furthest, groups, given)
    splits, labeled = furthest[groups], strata != NO_LABEL
    if not (splits == TRAIN).any():
        warnings.append("its own splits leave nothing to train on, so it is split anew.")
        splits[:] = TRAIN
    elif moved := np.count_nonzero(splits != given):
        warnings.append(f"{moved} images are held out, because another of their group is.")

    def lacks(split: int, kind: np.ndarray) -> bool:
        return not (splits[kind] == split).any()

    if lacks(TEST, labeled) and not lacks(VALIDATION, labeled):
        warnings.append("it has no labeled test split, so its validation split serves as one.")
        splits[splits == VALIDATION] = TEST
    pool, has_test = splits == TRAIN, (splits == TEST).any()
    if lacks(TEST, labeled):
        splits[_carve(TEST, pool & labeled, splits, groups, strata)] = TEST
    few_tested = not has_test and np.sum(splits == TEST) < _FEW_TEST_LABELS
    if labels_to_come and few_tested and lacks(TEST, ~labeled):
        splits[_carve(TEST, pool & ~labeled, splits, groups, strata, _MOST_TO_LABEL)] = TEST
    for kind in (labeled, ~labeled):
        if lacks(VALIDATION, kind):
            splits[_carve(VALIDATION, pool & kind, splits, groups, strata)] = VALIDATION
    return splits, warnings


def _carve(
    split: int, pool: np.ndarray, splits: np.ndarray, groups: np.ndarray, strata: np.ndarray, most: int = 0
) -> np.ndarray:
    """Marks whole groups, still in training, that make up the split's share of each stratum of `pool`."""
    names, sizes = np.unique(strata[pool], return_counts=True)
    share = min(SHARES[split], (most or MOST[split]) / max(1, sizes.sum()))
    # Rounding the running total keeps the whole right, even where every class is tiny.
    quotas = np.diff(np.floor(np.cumsum(sizes) * share + 0.5), prepend=0)
    wanted = dict(zip(names.tolist(), quotas.tolist(), strict=True))
    rows = np.flatnonzero(pool & (splits == TRAIN))
    left = collections.Counter(strata[rows].tolist())
    # Groups with labeled images were settled before those without are drawn.
    if NO_LABEL in wanted:
        rows = rows[~np.isin(groups[rows], groups[strata != NO_LABEL])]
    _, first, group_of = np.unique(groups[rows], return_index=True, return_inverse=True)
    rows = rows[np.argsort(first[group_of], kind="stable")]

    taken, smallest = [], None
    for group, members in itertools.groupby(rows, groups.__getitem__):
        counts = collections.Counter(int(strata[row]) for row in members)
        if any(count >= left[name] for name, count in counts.items()):
            continue
        if smallest is None or counts.total() < smallest[0]:
            smallest = counts.total(), group
        if sum(count * (count - 2 * wanted[name]) for name, count in counts.items()) < 0:  # nearer the quotas
            taken.append(group)
            for name, count in counts.items():
                wanted[name] -= count
                left[name] -= count
    if not taken and smallest:
        taken.append(smallest[1])
    return np.isin(groups, taken)


def continued(splits: np.ndarray, groups: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """`splits`, but an image keeps its `earlier` one (-1 if it is new), and a new one joins its group."""
    of_group = np.full(groups.max() + 1, -1, np.int8)
    np.maximum.at(of_group, groups, earlier)
    return np.select([earlier >= 0, of_group[groups] >= 0], [earlier, of_group[groups]], splits)


def folds(labels: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Each image's fold. A group stays together, and the groups of a class take turns."""
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return (np.argsort(np.lexsort((first, labels[first]))) % count)[group_of]


def thinned(splits: np.ndarray, strata: np.ndarray, most: int, favored: np.ndarray) -> np.ndarray:
    """Marks `most` images: one of each stratum in each split, then the favored, each lot in proportion.

    The favored leave a quarter of the places to the others, since adaptation needs unlabeled images.
    """
    _, cells, sizes = np.unique(strata * len(SPLITS) + splits, return_inverse=True, return_counts=True)
    places, kept = ranks(cells) / sizes[cells], np.zeros(len(splits), bool)
    order, turns = np.lexsort((splits, places)), np.where(favored, 1, 2)
    turns[order[~favored[order]][: most // 4]] = 0
    turns[places == 0] = 0
    kept[np.lexsort((splits, places, turns))[:most]] = True
    return kept
