"""What `pipeline.evaluate` found, as it prints it with --json."""

from typing import Any

import numpy as np

from components.quality import calibration, drift
from export.signature import NONE
from pipeline.evaluate.batch import Batch, Examiner

_UNUSUAL = 16


def of(batch: Batch, examiner: Examiner) -> dict[str, Any]:
    predictions = batch.predictions
    scored = predictions.scored
    return {
        **predictions.score(),
        "images": len(scored),
        "none_of_these": len(strangers := np.flatnonzero(predictions.predicted == NONE)),
        "strangers": [{"row": int(row), "path": batch.paths[row]} for row in strangers],
        **_drift(batch, examiner.reference),
        "predicted": predictions.answers(),
        "calibration_error": calibration.error(predictions),
        "coverage": calibration.coverage(predictions, examiner.required),
        **predictions.details(np.arange(len(scored)), batch.paths),
        "skipped": batch.skipped,
        "warnings": batch.warnings,
    }


def _drift(batch: Batch, reference: drift.Reference | None) -> dict[str, Any]:
    if reference is None:
        reason = (
            f"The export has no statistics of its target ({drift.FILE}). Repeat its run's command for them."
        )
        return {"drift": None, "drift_reasons": [reason], "unusual": []}
    unusual = [
        {"row": row, "path": batch.paths[row], "reason": reason}
        for row, reason in reference.unusual(batch.traits, _UNUSUAL)
    ]
    if len(batch.paths) < drift.FEWEST_IMAGES:
        reason = f"It takes at least {drift.FEWEST_IMAGES} images."
        return {"drift": None, "drift_reasons": [reason], "unusual": unusual}
    predictions = batch.predictions
    changes = reference.changes(
        batch.traits, predictions.predicted, predictions.names[: predictions.head_size]
    )
    return {"drift": bool(changes), "drift_reasons": changes, "unusual": unusual}
