"""The findings as a table for the terminal, and as a page."""

import datetime
import os
from pathlib import Path
from typing import Any

from components.core.text import percent, printable, some, table
from components.report import gallery, page, pictures, scores
from pipeline.evaluate.batch import Batch, Examiner

DRIFT = {
    True: "yes: these images differ from those that the model was made for",
    False: "none found",
    None: "cannot tell",
}
_MOST_LINES, _MOST_CLASSES, _MOST_PICTURES = 5, 20, 500


def text(found: dict[str, Any], page_file: Path | None) -> str:
    skipped = f" ({len(found['skipped']):,} more skipped)" if found["skipped"] else ""
    rows = [("Images", f"{found['images']:,}{skipped}"), ("Accuracy", _accuracy(found))]
    rows.append(("None of these", f"{found['none_of_these']:,} images"))
    rows.append(("Drift", DRIFT[found["drift"]]))
    rows += [("", reason) for reason in found["drift_reasons"][:_MOST_LINES]]
    answers = [f"{name}: {count / found['images']:.0%}" for name, count in found["predicted"].items()]
    rows.append(("Answers", some(answers)))
    scored = [(name, each) for name, each in found["per_class"].items() if each["count"]]
    recalls = [
        f"{name}: {_figure(each['recall'], each['interval'])} of {each['count']:,}"
        for name, each in sorted(scored, key=lambda item: item[1]["recall"])[:_MOST_CLASSES]
    ]
    pairs = scores.commonest_confusions(found["confusion"])[:_MOST_LINES]
    for title, lines in {
        "Recall, weakest first": recalls,
        "Confusions": [f"{label} taken for {answer}: {count:,}" for count, label, answer in pairs],
        "Most unusual": [f"{each['path']} ({each['reason']})" for each in found["unusual"][:_MOST_LINES]],
        "Page": [str(page_file)] if page_file else [],
    }.items():
        rows += [(title * (not index), line) for index, line in enumerate(lines)]
    return table([(title, printable(line)) for title, line in rows])


def _accuracy(found: dict[str, Any]) -> str:
    if not found["count"]:
        return "unknown: no image has a label of the model's classes"
    return f"{_figure(found['accuracy'], found['interval'])} of {found['count']:,} labeled images"


def _figure(value: float, interval: tuple[float, float]) -> str:
    return f"{percent(value)} (95% interval {percent(interval[0])} to {percent(interval[1])})"


def write_page(
    path: Path, found: dict[str, Any], batch: Batch, examiner: Examiner, name: str, model: str
) -> None:
    groups = gallery.arrange(batch.predictions, batch.paths)
    shown = found["mistakes"][:_MOST_PICTURES] + found["strangers"][:_MOST_PICTURES] + found["unusual"]
    shown += [each for group in groups for each in group["surest"] + group["doubtful"]]
    pixels = batch.pixels({each["row"] for each in shown}, examiner)
    page.write_page(
        path,
        Path(__file__).with_name("evaluation.html"),
        name=name,
        root="".join(os.path.commonprefix(batch.paths).rpartition(os.sep)[:2]),  # noqa: RUF071
        model=model,
        today=datetime.date.today(),
        found=found,
        drift=DRIFT[found["drift"]],
        picture={row: pictures.data_uri(each) for row, each in pixels.items()}.get,
        groups=groups,
        details=scores.details(found),
    )
