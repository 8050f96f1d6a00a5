"""The label model: a vote as the prior of a Gaussian process, which labels correct.

One-hot labels are taken to be `trust * vote + (1 - trust) / classes`, plus a linear function of the features,
plus noise. Several trusts, in the committee and in each member, are averaged by their leave-one-out errors.
All of it has a closed form. Probabilities have a last column for "none of these", which no vote gives.
"""

import dataclasses
import functools
from typing import Self

import numpy as np
from scipy.special import softmax

from components.data.store import NO_CLASS, NO_LABEL
from components.labeling.voting import unit

ROUND = 10  # picks
_NOISE = 0.1
_VOTE_SHARE = 0.2  # of the kernel. It lets one label move all that the teachers mistake alike
_WAYS = ((1, 0.15), (0.85, 0.35), (0.5, 0.7), (0, 1))  # the trust, and the variance of the correction
_COVERING, _UNFAMILIAR = 5, 0.05  # the first picks; the share of the images that are least like the source


@dataclasses.dataclass(frozen=True)
class Opinions:
    """Of some images."""

    votes: np.ndarray  # probabilities, [images, voters, classes]; the first voter is the whole committee
    embeddings: np.ndarray  # of unit length

    @classmethod
    def of_model(cls, center: np.ndarray, probabilities: np.ndarray, features: np.ndarray) -> Self:
        """Without teachers, a model's own answers and features stand in."""
        return cls(probabilities[:, None], unit(features - center))

    def __getitem__(self, index: np.ndarray) -> "Opinions":
        return Opinions(self.votes[index], self.embeddings[index])

    @functools.cached_property
    def features(self) -> np.ndarray:
        parts = (1 - _VOTE_SHARE) ** 0.5 * self.embeddings, _VOTE_SHARE**0.5 * unit(self.votes[:, 0])
        return np.hstack(parts, dtype=np.float32)

    def widened(self, classes: int) -> "Opinions":
        """To so many classes, of which the new ones get no vote."""
        more = classes - self.votes.shape[2]
        return Opinions(np.pad(self.votes, [(0, 0), (0, 0), (0, more)]), self.embeddings) if more else self

    def prior(self, trusts: np.ndarray) -> np.ndarray:
        """What is not trusted to the voters goes to all classes alike."""
        return np.pad(trusts @ self.votes + (1 - trusts.sum()) / self.votes.shape[2], [(0, 0), (0, 1)])


@dataclasses.dataclass(frozen=True)
class LabelModel:
    trusts: np.ndarray  # for each voter
    kernel: np.ndarray  # from the features to the correction
    crossed: np.ndarray  # the probabilities of each labeled image, without its own label

    @classmethod
    def fit(cls, opinions: Opinions, labels: np.ndarray) -> Self:
        """Images with `NO_LABEL` have no say."""
        labeled, labels = opinions[labels != NO_LABEL], labels[labels != NO_LABEL]
        (_, voters, classes), x = labeled.votes.shape, labeled.features.astype(float)
        each, wanted = np.eye(voters), one_hot(labels, classes)
        spectrum, axes = np.linalg.eigh(x @ x.T)
        fits, scores = [], []
        for trust, variance in _WAYS:
            inverse = (axes / (variance * spectrum + _NOISE)) @ axes.T
            for voter in range(voters if trust else 1):
                weights = inverse @ (wanted - labeled.prior(trust * each[voter]))
                errors = weights / inverse.diagonal()[:, None]
                fits.append((trust * each[voter], variance * weights, wanted - errors))
                # Until labels say otherwise, the committee is right, and better than a member.
                scores.append((trust == 1) - 2 * bool(voter) - 2 * np.sum(errors**2))
        shares = softmax(scores) if len(labels) else np.eye(len(scores))[0]
        trusts, weights, crossed = (np.tensordot(shares, part, 1) for part in zip(*fits, strict=True))
        return cls(trusts, (x.T @ weights).astype(np.float32), probabilities(crossed))

    def __call__(self, opinions: Opinions) -> np.ndarray:
        opinions = opinions.widened(self.kernel.shape[1] - 1)
        return probabilities(opinions.prior(self.trusts) + opinions.features @ self.kernel)


def one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    return (np.where(labels == NO_CLASS, classes, labels)[:, None] == np.arange(classes + 1)).astype(float)


def probabilities(scores: np.ndarray) -> np.ndarray:
    scores = scores.clip(1e-9)
    return scores / scores.sum(1, keepdims=True)


def picks(
    opinions: Opinions, soft: np.ndarray, distances: np.ndarray, taken: np.ndarray, count: int
) -> list[int]:
    """The images, not `taken` yet, whose labels would remove the most variance where there is doubt.

    A confident teacher can be wrong everywhere, so the first picks ignore doubt. The first of each round goes
    to the images with the largest `distances` from the source, which may be of no class.
    """
    second, first = np.sort(soft, 1)[:, -2:].T
    doubt = (1 - first + second).clip(1e-6)
    unfamiliar = distances >= np.quantile(distances, 1 - _UNFAMILIAR)
    covariance, taken, found = opinions.features @ opinions.features.T, taken.copy(), list[int]()
    among = covariance[np.ix_(taken, taken)] + _NOISE * np.eye(taken.sum(), dtype=np.float32)
    covariance -= covariance[:, taken] @ np.linalg.solve(among, covariance[taken])
    for number in range(taken.sum(), min(len(taken), taken.sum() + count)):
        weights = (
            unfamiliar + 1e-6 if not number % ROUND else np.ones(len(doubt)) if number < _COVERING else doubt
        )
        gains = weights**0.5 * (weights.astype(np.float32) @ covariance**2) / (covariance.diagonal() + _NOISE)
        found.append(best := int(np.where(taken, -1, gains).argmax()))
        taken[best] = True
        covariance -= np.outer(covariance[best], covariance[best] / (covariance[best, best] + _NOISE))
    return found


def suspects(crossed: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The positions of the labels that the others contradict, the clearest first."""
    own = (crossed * one_hot(labels, crossed.shape[1] - 1)).sum(1)
    order = np.argsort(own, kind="stable")
    return order[(own < crossed.max(1))[order]]
