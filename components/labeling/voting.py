"""What a committee of networks says of a target image, taken alone.

Each member is a linear discriminant on one network's embeddings. It takes the target's classes to lie
as the source's do, but closer together and around the target's own mean. Where that mean lies among the
classes depends on their shares in the target, so those are an argument.
"""

import dataclasses
from collections.abc import Mapping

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


class Discriminant:
    def __init__(self, x: np.ndarray, labels: np.ndarray, classes: int) -> None:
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
        self.kernel = scale * kernel
        self.affinity = scale * affinity  # each class mean's logits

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


class Vote:
    """The members' logits, weighed and summed."""

    def __init__(
        self,
        references: Mapping[str, tuple[np.ndarray, np.ndarray]],
        target: Rows,
        weights: Mapping[str, float],
        unseen: np.ndarray,
        names: Names | None,
        closer: float,
    ) -> None:
        """`references` are each member's embeddings and their labels.

        `unseen` marks the classes of which neither domain has a labeled image. Only names speak for those.
        """
        total, classes = sum(weights.values()), len(unseen)
        self._members = {key: Discriminant(*references[key], classes) for key in weights}
        self._weights = {key: weight / total for key, weight in weights.items()}
        self._centers = {key: _center(target[key], references[key][0]) for key in weights}
        self._known = np.isin(np.arange(classes), np.concatenate([x for _, x in references.values()]))
        self._names = names if names and names.key in weights else None
        self._trust = self._names.skill(*references[self._names.key]) ** 2 if self._names else 0.0
        self._unseen, self._closer = unseen, closer

    def logits(self, x: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The members' and the names'. They are the costly part, and the same for any shares."""
        own = sum(
            w * (x[key] - self._centers[key]) @ self._members[key].kernel for key, w in self._weights.items()
        )
        if not (names := self._names):
            return np.asarray(own), np.zeros_like(own)
        return np.asarray(own), self._trust * names.logits(x[names.key], self._centers[names.key])

    def each(self, x: Rows, shares: np.ndarray) -> np.ndarray:
        """Each member's own logits, and the names': [images, members, classes]."""
        found = [
            (x[key] - self._centers[key]) @ member.kernel + member.offsets(shares, self._closer)
            for key, member in self._members.items()
        ]
        if names := self._names:
            found.append(names.logits(x[names.key], self._centers[names.key]))
        return np.stack(found, 1)

    def probabilities(self, logits: tuple[np.ndarray, np.ndarray], shares: np.ndarray) -> np.ndarray:
        own, named = logits
        offsets = sum(
            w * self._members[key].offsets(shares, self._closer) for key, w in self._weights.items()
        )
        known = softmax(np.where(self._known, own + offsets + named, -np.inf), 1)
        new = softmax(named, 1) * self._unseen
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
