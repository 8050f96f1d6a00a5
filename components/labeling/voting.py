"""What a committee of networks says of a target image, taken alone.

Each member is a linear discriminant on one network's embeddings. It takes the target's classes to lie
as the source's do, but closer together and around the target's own mean. Where that mean lies among the
classes depends on their shares in the target, so those are an argument.
"""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy.linalg import solve
from scipy.special import softmax

Rows = Mapping[str, np.ndarray]  # unit embeddings of the same images, by network

# How far apart the target's classes lie, beside the source's. At 1 a shift passes for another class prior
# until one class has taken everything; at 0 other shares pass for a shift.
CLOSER = 0.4
_SHRINKAGE = 10  # of the covariance, in mean variances
_LEAD = 7  # the logit of a class's own mean
_NAMES_SHARPNESS = 100
_PRIOR_IMAGES = 3


@dataclasses.dataclass(frozen=True)
class Discriminant:
    kernel: np.ndarray
    affinity: np.ndarray  # each class mean's logits

    @classmethod
    def fit(cls, x: np.ndarray, labels: np.ndarray, classes: int) -> Self:
        """A class without an image lies in the middle."""
        seen, means = np.unique(labels), np.zeros((classes, x.shape[1]))
        means[seen] = [x[labels == label].mean(0) for label in seen]
        residuals = x - means[labels]
        means[seen] -= means[seen].mean(0)
        covariance = residuals.T @ residuals / len(x)
        ridge = _SHRINKAGE * covariance.diagonal().mean() + 1e-9
        kernel = solve(covariance + ridge * np.eye(len(covariance)), means.T, assume_a="pos")
        affinity = means @ kernel
        scale = _LEAD / (affinity.diagonal()[seen].mean() + 1e-12)
        return cls(scale * kernel, scale * affinity)

    def offsets(self, shares: np.ndarray, closer: float) -> np.ndarray:
        """To add to the logits of centered embeddings, of a domain with this class prior."""
        return closer * (shares @ self.affinity - self.affinity.diagonal() / 2)


@dataclasses.dataclass(frozen=True)
class Names:
    """The classes' names or descriptions, in the embedding space of the network `key`."""

    key: str
    texts: np.ndarray

    def logits(self, x: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Some words suit every image of a domain, which half of its `mean` takes off."""
        return _NAMES_SHARPNESS * (x - mean / 2) @ self.texts.T

    def skill(self, x: np.ndarray, labels: np.ndarray) -> float:
        """On labeled images: their mean recall, from 0 at chance to 1."""
        seen = np.unique(labels)
        answers = seen[self.logits(x, x.mean(0))[:, seen].argmax(1)]
        recall = np.mean([np.mean(answers[labels == label] == label) for label in seen])
        return float(max(0, (len(seen) * recall - 1) / max(1, len(seen) - 1)))


@dataclasses.dataclass(frozen=True)
class Vote:
    """The members' logits, weighed and summed."""

    members: Mapping[str, Discriminant]
    weights: Mapping[str, float]
    centers: Rows  # of the target
    seen: np.ndarray  # which classes the members know
    names: Names | None
    trust: float  # in the names
    standing_in: np.ndarray  # the classes that only their names speak for

    @classmethod
    def fit(
        cls,
        references: Mapping[str, tuple[np.ndarray, np.ndarray]],
        target: Rows,
        weights: Mapping[str, float],
        unseen: np.ndarray,
        names: Names | None,
    ) -> Self:
        """`references` are each member's embeddings and their labels.

        `unseen` tells for each class whether neither domain has a labeled image of it.
        """
        names = names if names and names.key in weights else None
        total, classes = sum(weights.values()), len(unseen)
        return cls(
            {key: Discriminant.fit(*references[key], classes) for key in weights},
            {key: weight / total for key, weight in weights.items()},
            {key: _center(target[key], references[key][0]) for key in weights},
            np.isin(np.arange(classes), np.concatenate([labels for _, labels in references.values()])),
            names,
            names.skill(*references[names.key]) ** 2 if names else 0.0,
            unseen,
        )

    def logits(self, x: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The members' and the names'. They are the costly part, and the same for any shares."""
        own = sum(
            w * (x[key] - self.centers[key]) @ self.members[key].kernel for key, w in self.weights.items()
        )
        if not (names := self.names):
            return np.asarray(own), np.zeros_like(own)
        return np.asarray(own), self.trust * names.logits(x[names.key], self.centers[names.key])

    def each(self, x: Rows, shares: np.ndarray, closer: float) -> np.ndarray:
        """Each member's own logits, and the names': [images, members, classes]."""
        found = [
            (x[key] - self.centers[key]) @ member.kernel + member.offsets(shares, closer)
            for key, member in self.members.items()
        ]
        named = [self.names.logits(x[self.names.key], self.centers[self.names.key])] if self.names else []
        return np.stack(found + named, 1)

    def probabilities(
        self, logits: tuple[np.ndarray, np.ndarray], shares: np.ndarray, closer: float
    ) -> np.ndarray:
        own, named = logits
        offsets = sum(
            weight * self.members[key].offsets(shares, closer) for key, weight in self.weights.items()
        )
        known = softmax(np.where(self.seen, own + offsets + named, -np.inf), 1)
        new = softmax(named, 1) * self.standing_in
        return (1 - new.sum(1, keepdims=True)) * known + new


def shifts(x: np.ndarray, labels: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """For each image, what its source adds to any class. Least squares tell that from a mix of classes."""
    classes, own = (np.unique(each)[None] == each[:, None] for each in (labels, sources))
    own = own - own.mean(0)
    within = own - classes @ (classes.T @ own / classes.sum(0)[:, None])
    return own @ np.linalg.solve(within.T @ within + np.eye(own.shape[1]), within.T @ x)


def _center(target: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The mean of a very few images is their classes', more than their domain's."""
    return (target.sum(0) + _PRIOR_IMAGES * source.mean(0)) / (len(target) + _PRIOR_IMAGES)


def unit(embeddings: np.ndarray) -> np.ndarray:
    x = np.asarray(embeddings, np.float32)
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12)
