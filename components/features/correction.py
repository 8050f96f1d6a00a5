"""What a few labels of the target change in a committee's vote. NumPy only.

A logistic regression that starts from the vote. It learns how far to trust each member, a bias for each
class, which takes up the shift and the class prior, and a linear term on the embeddings. Gaussian priors
keep all of these at zero until labels say otherwise. It models the class given the image, so labels that were
picked for their doubt do not mislead it.
"""

import dataclasses
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.utils.extmath import randomized_svd

# The priors' deviations.
EMBEDDINGS, BIAS, MEMBERS, VOTE = 4.0, 1.0, 0.3, 0.5
_FLOOR = 1e-4  # of a probability, so that labels can bring in a class that the vote rules out
_MOST_DIRECTIONS, _ITERATIONS = 256, 60


@dataclasses.dataclass(frozen=True)
class Opinions:
    """Of some images."""

    vote: np.ndarray  # probabilities
    members: np.ndarray  # logits, [images, members, classes]
    embeddings: np.ndarray  # all members', joined

    def __getitem__(self, index: np.ndarray) -> "Opinions":
        return Opinions(self.vote[index], self.members[index], self.embeddings[index])

    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The vote's logits, and those that get a weight each."""
        own = np.log(self.vote + _FLOOR)
        return own, np.concatenate([MEMBERS * self.members, VOTE * own[:, None]], 1)


@dataclasses.dataclass(frozen=True)
class Correction:
    weights: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, labeled: Opinions, labels: np.ndarray) -> Self:
        (own, terms), wanted = labeled.terms(), np.eye(labeled.vote.shape[1])[labels]
        # The optimum lies in the span of the labeled images.
        *_, basis = randomized_svd(labeled.embeddings, _MOST_DIRECTIONS, n_iter=1, random_state=0)
        x = np.pad(EMBEDDINGS * labeled.embeddings @ basis.T, [(0, 0), (0, 1)], constant_values=BIAS)

        def parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return values[: terms.shape[1]], values[terms.shape[1] :].reshape(x.shape[1], -1)

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights, kernel = parts(values)
            logs = log_softmax(own + weights @ terms + x @ kernel, 1)
            errors = np.exp(logs) - wanted
            slopes = np.concatenate([np.einsum("imc,ic->m", terms, errors), (x.T @ errors).ravel()])
            return values @ values / 2 - (logs * wanted).sum(), values + slopes

        start = np.zeros(terms.shape[1] + x.shape[1] * own.shape[1])
        weights, kernel = parts(
            minimize(loss, start, method="L-BFGS-B", jac=True, options={"maxiter": _ITERATIONS}).x
        )
        return cls(weights, (EMBEDDINGS * basis.T @ kernel[:-1]).astype(np.float32), BIAS * kernel[-1])

    def __call__(self, opinions: Opinions) -> np.ndarray:
        own, terms = opinions.terms()
        return softmax(own + self.weights @ terms + opinions.embeddings @ self.kernel + self.bias, 1)
