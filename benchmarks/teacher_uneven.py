"""The teachers against a linear head that knows only the source, on uneven parts of a run's target.

    python -m benchmarks.teacher_uneven --workdir=RUN

RUN is a run made with `--target_labels=none`, at least as far as `teach`. The teachers learn from the part's
training images, and both are scored on all of the part, by the labels that the run hid.
"""

import argparse
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from components.data.store import NO_LABEL, SPLITS, Dataset, Subset, ranks
from components.data.teacher import FIRST, Teacher
from components.features.labeling import Labeling, Task

_DRAWS = 10


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workdir", type=Path, required=True)
    workdir = parser.parse_args().workdir
    data = Dataset(workdir / "ingest")
    task = Task.of(data, Teacher(workdir / "teach"))
    source, embeddings = task.source, task.embeddings[FIRST]
    train, validation, test = (data.scoring_subset("target", split) for split in SPLITS)
    target = train + validation + test
    target, classes = target[np.argsort(target.rows)], len(data.classes_of("source"))
    # The baseline gets the best of three strengths on each part.
    heads = [
        LogisticRegression(C=c, max_iter=500).fit(_unit(embeddings["source"][source.rows]), source.labels)
        for c in (1, 10, 100)
    ]

    def answers(source: Subset, part: Subset) -> np.ndarray:
        own = part[np.isin(part.rows, train.rows)]
        unlabeled = dataclasses.replace(own, labels=np.full(len(own), NO_LABEL))
        # A class that the source lacks is not to be found by its name.
        names = task.names if len(set(source.labels)) == classes else None
        labeling = Labeling(dataclasses.replace(task, source=source, target=unlabeled, names=names))
        return np.concatenate(list(labeling.everything())).argmax(1)[part.rows]

    print(f"{'target':<18}{'parts':>6}{'teacher':>9}{'linear':>9}{'least lead':>12}")
    for title, parts in itertools.groupby(_parts(target, classes), lambda each: each[0]):
        scores = []
        for _, part in parts:
            x = _unit(embeddings["target"][part.rows])
            scores.append(
                [(answers(source, part) == part.labels).mean(), max(h.score(x, part.labels) for h in heads)]
            )
        teacher, linear = np.transpose(scores)
        lead = 100 * (teacher - linear).min()
        print(f"{title:<18}{len(scores):>6}{teacher.mean():>9.1%}{linear.mean():>9.1%}{lead:>+12.1f}")

    losses = []
    for stranger in range(classes):
        strangers, lacking = target[target.labels == stranger], source[source.labels != stranger]
        known = target[target.labels != stranger]
        known = known[np.random.default_rng(0).permutation(len(known))[: 4 * len(strangers)]]
        alone, mixed = (answers(lacking, part)[: len(known)] for part in (known, known + strangers))
        losses.append(100 * ((alone == known.labels).mean() - (mixed == known.labels).mean()))
    print(f"With 20% strangers, the others lose {np.mean(losses):.1f} points; at most {max(losses):.1f}.")

    rng, recalls = np.random.default_rng(0), []
    for _ in range(_DRAWS):
        sizes = _falling(source, 20, classes, rng)
        right = answers(source[ranks(source.labels) < sizes[source.labels]], target) == target.labels
        recall = np.bincount(target.labels, right) / np.bincount(target.labels)
        recalls.append([recall.mean(), recall[sizes.argmin()]])
    balanced, rarest = np.transpose(recalls)
    print(
        f"From a source of 20 to 1, mean recall is {balanced.mean():.1%} (at least {balanced.min():.1%}), "
        f"and the rarest class's recall {rarest.mean():.1%} (at least {rarest.min():.1%})."
    )


def _falling(subset: Subset, ratio: int, classes: int, rng: np.random.Generator) -> np.ndarray:
    """Class sizes that fall by `ratio`, in a random order."""
    largest = np.bincount(subset.labels).min()
    return rng.permutation(np.geomspace(largest, largest / ratio, classes).round())


def _parts(target: Subset, classes: int) -> Iterator[tuple[str, Subset]]:
    rng = np.random.default_rng(0)
    yield "whole", target
    for _ in range(_DRAWS):
        yield (
            "half the classes",
            target[np.isin(target.labels, rng.permutation(classes)[: (classes + 1) // 2])],
        )
    for pair in itertools.combinations(range(classes), 2):
        yield "two classes", target[np.isin(target.labels, pair)]
    for _ in range(_DRAWS):
        sizes = _falling(target, 10, classes, rng)
        shuffled = target[rng.permutation(len(target))]  # in stored order, the test images come first
        yield "sizes 10 to 1", shuffled[ranks(shuffled.labels) < sizes[shuffled.labels]]


def _unit(embeddings: np.ndarray) -> np.ndarray:
    return normalize(embeddings.astype(np.float32))


if __name__ == "__main__":
    main()
