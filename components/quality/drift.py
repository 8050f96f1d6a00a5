"""Whether a batch of images is unlike the target, judged by summary statistics that the export carries.

Each trait of an image is one number, and gets a Kolmogorov-Smirnov test against the target's quantiles.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
from scipy import stats

from components.quality import familiarity, looks
from export.signature import STATISTICS

FILE = STATISTICS
FEWEST_IMAGES = 5  # no test could fail on fewer
# Images that the model trained on are more familiar and surer than new ones, so only one side is a sign.
WORDS: dict[str, tuple[str | None, str | None]] = {
    **looks.WORDS,
    "novelty": (None, "less familiar to the model"),
    "confidence": ("more doubtful to the model", None),
}
_FALSE_ALARMS = 0.02  # of all tests together
_LEAST_GAP = 0.1  # or a large batch would raise an alarm over a trifle
_SLACK = 0.004
_QUANTILES = 200
_MOST_AXES = 32

Traits = Mapping[str, np.ndarray]


def joined(batches: Iterable[Traits]) -> dict[str, np.ndarray]:
    parts = list(batches)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclasses.dataclass(frozen=True)
class Subspace:
    """The mean and the main axes of the model's features on the target."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        mean = features.mean(0)
        count = min(_MOST_AXES, min(features.shape) // 4)  # few enough that no image can be told from them
        return cls(mean, np.linalg.svd(features - mean, full_matrices=False)[2][:count])

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """The share of each image's distance from the mean that the axes do not span."""
        offsets = features - self.mean
        rest = offsets - offsets @ self.axes.T @ self.axes
        return np.linalg.norm(rest, axis=1) / (np.linalg.norm(offsets, axis=1) + 1e-12)


@dataclasses.dataclass(frozen=True)
class Reference:
    """The target, in figures."""

    quantiles: Traits
    counts: Mapping[str, int]  # of the images behind each trait's quantiles
    answers: np.ndarray  # how often each class was predicted
    subspace: Subspace

    @classmethod
    def of(cls, traits: Traits, answers: np.ndarray, subspace: Subspace) -> Self:
        levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        quantiles = {name: np.quantile(values, levels) for name, values in traits.items()}
        return cls(quantiles, {name: len(values) for name, values in traits.items()}, answers, subspace)

    def save(self, path: Path) -> None:
        np.savez(
            path,
            traits=list(self.quantiles),
            quantiles=list(self.quantiles.values()),
            counts=list(self.counts.values()),
            answers=self.answers,
            **dataclasses.asdict(self.subspace),
        )

    @classmethod
    def load(cls, path: Path | BinaryIO) -> Self:
        with np.load(path) as file:
            quantiles, counts = (
                dict(zip(file["traits"].tolist(), file[key], strict=True)) for key in ("quantiles", "counts")
            )
            return cls(quantiles, counts, file["answers"], Subspace(file["mean"], file["axes"]))

    def changes(self, traits: Traits, predicted: np.ndarray, classes: Sequence[str]) -> list[str]:
        """How the batch differs beyond chance, in sentences, the clearest first."""
        level, found = _FALSE_ALARMS / (len(traits) + 1) / 2, []
        for name, values in traits.items():
            chance = np.sqrt(-np.log(level) / 2 * (1 / len(values) + 1 / self.counts[name]))
            for sign, words in zip((-1, 1), WORDS[name], strict=True):
                gap = _gap(sign * values - _SLACK, sign * self.quantiles[name])
                if words and gap > max(chance, _LEAST_GAP):
                    found.append((gap, f"The images are {words}."))
        known, texts = predicted[predicted >= 0], [text for _, text in sorted(found, reverse=True)]
        rejected = len(predicted) - len(known)
        if stats.binom.sf(rejected - 1, len(predicted), familiarity.SHARE) < level:
            texts.insert(0, f"{rejected:,} of the {len(predicted):,} images are like none of the classes.")
        return texts + (self._mix(known, classes, level) if len(known) and self.answers.any() else [])

    def _mix(self, predicted: np.ndarray, classes: Sequence[str], level: float) -> list[str]:
        """Fisher's exact test of each class's share of the answers."""
        new, old = np.bincount(predicted, minlength=len(classes)), self.answers
        draw = stats.hypergeom(new.sum() + old.sum(), new + old, new.sum())
        now, then = new / new.sum(), old / old.sum()
        gaps = np.abs(now - then) * (np.minimum(draw.cdf(new), draw.sf(new - 1)) < level / len(classes))
        most = int(gaps.argmax())
        if gaps[most] < _LEAST_GAP:
            return []
        return [
            f"The answer is {classes[most]!r} for {now[most]:.0%} of them, against {then[most]:.0%} before."
        ]

    def unusual(self, traits: Traits, most: int) -> list[tuple[int, str]]:
        """The positions of the images that lie furthest out in some trait, and in what way."""
        ways, reaches = [], []
        for name, values in traits.items():
            low, middle, high = np.quantile(self.quantiles[name], (0.05, 0.5, 0.95))
            for sign, words, edge in zip((-1, 1), WORDS[name], (low, high), strict=True):
                if words:
                    ways.append(words)
                    reaches.append(sign * (values - middle) / (abs(edge - middle) + 5 * _SLACK))
        order = np.argsort(-np.max(reaches, 0), kind="stable")[:most]
        furthest = np.argmax(reaches, 0)
        return [(int(index), ways[furthest[index]]) for index in order]


def _gap(values: np.ndarray, reference: np.ndarray) -> float:
    """By how much, at most, the share of `values` above some level passes that of `reference`."""
    return float(stats.ks_2samp(values, reference, alternative="less", method="asymp").statistic)
