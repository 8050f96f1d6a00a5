"""Fits the decision to --min_recall, on labels that the model has not learned and never on test labels."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from components.core.records import Trained
from components.core.stage import Context
from components.data.store import NO_LABEL, Subset
from components.evaluate import crossing
from components.quality import recall
from components.quality.proof import Tally
from components.quality.stored import Stored

_PLENTY = 200  # labels of a required class
_MOST_CROSSED = 3000


@dataclasses.dataclass(frozen=True)
class Fit:
    """The weights, and the answers that they were fitted to."""

    weights: np.ndarray
    logits: np.ndarray
    labels: np.ndarray
    domain: str


def fitted(context: Context, stored: Stored, trained: Trained, shares: Mapping[int, float]) -> Fit:
    """`stored` has its temperature. Where the model's domain has next to no labels, the source's stand in."""
    domain = stored.data.served_domain(stored.head)

    def counts(images: Subset) -> list[int]:
        return [int(np.sum(images.labels == label)) for label in shares]

    def subset(domain: str, split: str) -> Subset:
        return stored.data.subset(domain, split).relabeled(stored.data.classes, stored.head)

    def to(logits: np.ndarray, labels: np.ndarray, lost: np.ndarray, domain: str) -> Fit:
        known = labels != NO_LABEL
        logits, labels = logits[known], labels[known]
        return Fit(recall.weights(logits, labels, lost[known], shares), logits, labels, domain)

    train, validation = subset(domain, "train"), subset(domain, "validation")
    learned = train.labeled.evenly(_MOST_CROSSED)
    crosses = domain == "target" and trained.model["backbone"] and learned
    few = max(counts(learned + validation if crosses else validation)) < recall.FEWEST
    # A model with the target's statistics cannot be fitted on the source, so a probe stands in there too.
    if (not crosses or few or min(counts(validation)) >= _PLENTY) and not (few and trained.apart):
        domain = "source" if few else domain
        logits = stored.logits(domain, "validation") / stored.temperature
        return to(logits, subset(domain, "validation").labels, stored.rejected(domain, "validation"), domain)
    own, lost = (
        np.concatenate([read(domain, split) for split in ("validation", "train")])
        for read in (stored.logits, stored.rejected)
    )
    pool, probe = (validation + train)[: len(own)], crossing.StandIn(context, trained)
    if few:
        source, whole = subset("source", "validation"), probe.whole()
        logits, known = (np.log(whole.probabilities(x) + 1e-30) for x in (pool, source or pool))
        found = to(known[: len(source)], source.labels, np.zeros(len(source), bool), "source")
    else:
        images = pool + learned[~np.isin(learned.rows, pool.rows)]
        logits = np.log(probe.crossed(images) + 1e-30) / stored.temperature
        found = to(logits, images.labels, np.pad(lost, (0, len(images) - len(pool))), domain)
    if not trained.steps:
        return found
    # A trained model has another scale than the probe, and is no worse. So it raises as many alarms.
    answers = (logits[: len(pool)] + np.log(found.weights)).argmax(1)
    alarms = {label: int(np.count_nonzero(answers == label)) for label in shares}
    return dataclasses.replace(found, weights=recall.weights_for_counts(own / stored.temperature, alarms))


def described(stored: Stored, fit: Fit, shares: Mapping[int, float]) -> dict[str, Any]:
    """For `metrics.json`, by class. The curve is of the test labels, unless those of the fit are more."""
    domain, found = stored.data.served_domain(stored.head), {}
    test = stored.usable(domain, "test")
    answers = stored.likeliest.usable("target", "train").predicted
    for label, share in shares.items():
        own, others = test.labels == label, test.scored & (test.labels != label)
        alarms, fitted_on = test.predicted == label, int(np.count_nonzero(fit.labels == label))
        tested = own.sum() >= min(max(1, fitted_on), Tally().needed(share))
        logits, labels = stored.logits(domain, "test")[test.scored], test.labels[test.scored]
        found[stored.head[label]] = {
            "share": share,
            "weight": float(fit.weights[label]),
            "fitted_on": {"labels": fitted_on, "domain": fit.domain},
            "answered": float(np.mean(stored.usable("target", "train").predicted == label)),
            "found": int((alarms & own).sum()),
            "count": int(own.sum()),
            "worth": test.tally(stored.head[label]).worth,
            "false_alarms": int((alarms & others).sum()),
            "others": int(others.sum()),
            "prevalence": float(
                own.sum() / test.scored.sum() if own.sum() >= 5 else np.mean(answers == label)
            ),
            "curve": recall.curve(logits, labels, label)
            if tested
            else recall.curve(fit.logits, fit.labels, label),
            "curve_of": "test labels" if tested else "the labels of the fit",
        }
    return found
