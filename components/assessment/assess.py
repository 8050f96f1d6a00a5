"""From stored predictions to the temperature and the verdict. Test labels reach only the second."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from components.assessment import calibration, estimate, shares, verdict
from components.assessment.metrics import Predictions, wilson_interval
from components.assessment.powered import Range, powered_range
from components.assessment.recall import Recall
from components.assessment.signs import Signs
from components.assessment.stored import Stored
from components.data.store import NO_LABEL
from components.data.teacher import NO_GROUP, Teacher

_MOST_FITTED = 2000
_ESTIMATE_WORTH = 20  # in labels
_FEWEST_A_CLASS = 5
_SWELLING, _THREEFOLD_SWELLING = 0.2, 0.1  # in shares of all answers


def estimated(
    stored: Stored, teacher: Teacher | None, trained: Mapping[str, Any]
) -> tuple[Signs, Range | None]:
    """Without the target's labels. `trained` is retrain's summary."""
    signs = Signs.of(stored, teacher, learned_source=trained["on"] != "target")
    serves = stored.data.served_domain(stored.head) == "target"
    return signs, estimate.without_labels(signs) if serves else None


def assess(
    stored: Stored,
    teacher: Teacher | None,
    trained: Mapping[str, Any],
    signs: Signs,
    estimated: Range | None,
    **given: Any,
) -> dict[str, Any]:
    """The verdict on the decisions of `stored`. `given` are further fields of `Evidence`."""
    test = stored.usable("target", "test")
    labels = int(test.scored.sum())
    silent, overpredicted = _silent_and_overpredicted(stored.likeliest, trained) if estimated else ([], None)
    source = stored.usable("source", "test").score()
    if estimated and given.get("required"):
        # The estimate is of the likeliest classes, and a less likely answer is less often right.
        own, best = (
            x.usable("target", stored.held_out).confidence.mean() for x in (stored, stored.likeliest)
        )
        estimated = Range(*(float(each * own / best) for each in dataclasses.astuple(estimated)))
    evidence = verdict.Evidence(
        estimated,
        tested=_tested(test, stored.usable("target", "validation")) if labels else None,
        labels=labels,
        majority=_majority(stored, test),
        weakest=_weakest(stored, "target"),
        weakest_in_source=_weakest(stored, "source")
        if signs.source and labels < verdict.ENOUGH_LABELS
        else None,
        **(_strangers(stored, teacher) if teacher else {}),
        source=verdict.Share(source["accuracy"], source["count"])
        if signs.source and source["count"]
        else signs.source,
        teacher=signs.teacher,
        views=signs.views,
        independent=signs.independent,
        ambiguity=signs.consensus.ambiguity if signs.consensus else 0.0,
        unrecognized=_unrecognized(stored, test, signs),
        silent=silent,
        overpredicted=overpredicted,
        **given,
    )
    photographs = stored.data.picks.flip  # they keep their class in a mirror
    # More steps help neither a head on a backbone nor an update.
    steps = 0 if trained["model"]["backbone"] or "first_steps" in trained else trained["steps"]
    for_advice = {"untaught_photographs": photographs and teacher is None, "steps": steps}
    return verdict.decide(evidence) | for_advice | {"signs": dataclasses.asdict(signs)}


def calibrated(stored: Stored, estimated: Range | None) -> dict[str, Any]:
    domain = stored.data.served_domain(stored.head)
    validation = stored.usable(domain, "validation")
    known = np.flatnonzero(validation.scored & (validation.labels < len(stored.head)))[:_MOST_FITTED]
    if len(known) >= calibration.FEWEST_LABELS:
        found = calibration.fitted_to_labels(
            stored.logits(domain, "validation")[known], validation.labels[known]
        )
        return {"temperature": found, "fitted_to": "labels", "labels": len(known)}
    if estimated is None:
        return {"temperature": 1.0, "fitted_to": None, "labels": 0}
    right = validation.right[validation.scored]
    accuracy = (right.sum() + _ESTIMATE_WORTH * estimated.accuracy) / (len(right) + _ESTIMATE_WORTH)
    found = calibration.fitted_to_accuracy(stored.logits("target", stored.held_out)[:_MOST_FITTED], accuracy)
    return {"temperature": found, "fitted_to": "estimate", "labels": len(right)}


def _tested(test: Predictions, validation: Predictions) -> Range:
    held_out = test + validation
    unlabeled = held_out.confidence[held_out.labels == NO_LABEL]
    return powered_range(test.right[test.scored], test.confidence[test.scored], unlabeled)


def _majority(stored: Stored, test: Predictions) -> tuple[str, float]:
    """Among the test labels if they are enough, else in the source."""
    labels, names = test.labels[test.scored], test.names
    if len(labels) < verdict.ENOUGH_LABELS:
        labels, names = stored.data.subset("source", "train").labeled.labels, stored.data.classes
    counts = np.bincount(labels)
    return names[counts.argmax()], float(counts.max() / len(labels))


def _weakest(stored: Stored, domain: str) -> Recall | None:
    """A class with a single miss is the weakest only if none has more."""
    scores = (stored.usable(domain, "test") + stored.usable(domain, "validation")).per_class()
    found = [
        Recall(name, round(x["recall"] * x["count"]), x["count"]) for name, x in scores.items() if x["count"]
    ]
    return min(found, key=lambda x: (x.count - x.found < 2, x.found / x.count, -x.count), default=None)


def _strangers(stored: Stored, teacher: Teacher) -> dict[str, Any]:
    groups, foreign = teacher.strangers(stored.data.subset("target", "train").rows)
    share = verdict.Share(float(np.mean(groups != NO_GROUP)), len(groups))
    return {"strangers": share, "foreign": float(foreign.mean())} if share.value else {}


def _unrecognized(stored: Stored, test: Predictions, signs: Signs) -> list[str]:
    held_out = [test + stored.usable("target", "validation")]
    if signs.source and test.scored.sum() < verdict.ENOUGH_LABELS:
        held_out.append(stored.usable("source", "test") + stored.usable("source", "validation"))
    scores = (item for predictions in held_out for item in predictions.per_class().items())
    return sorted({name for name, each in scores if each["count"] >= _FEWEST_A_CLASS and not each["recall"]})


def _silent_and_overpredicted(
    stored: Stored, trained: Mapping[str, Any]
) -> tuple[list[str], tuple[str, float, float] | None]:
    data, head = stored.data, stored.head
    found = trained.get("target_shares") or shares.estimate(stored.usable("target", "train").predicted, head)
    source = data.subset("source", "train").relabeled(data.classes, head).labeled.labels
    if not len(source):
        return found["absent"] or [], None
    usual = dict(zip(head, (np.bincount(source, minlength=len(head)) / len(source)).tolist(), strict=True))
    name = max(head, key=lambda each: found["shares"][each] - usual[each])
    share, images = found["shares"][name], found["images"]
    excess = share - usual[name]
    swells = excess >= _SWELLING or (excess >= _THREEFOLD_SWELLING and share >= 3 * usual[name])
    beyond_chance = wilson_interval(share * images, images)[0] > usual[name]
    return found["absent"] or [], (name, share, usual[name]) if swells and beyond_chance else None
