"""The lines that close a run. They draw only on stages that are current."""

import json
from pathlib import Path

from components.core.files import plain
from components.core.records import Card, Choice, Metrics, Score, Summary, Trained, Tuned, Verdict
from components.core.text import command, percent, printable, size, some, table
from components.data.store import DOMAINS, Dataset
from components.quality import advice, promotion, verdict
from pipeline.engine import versions
from pipeline.engine.plan import Plan, done
from pipeline.engine.request import Request

Rows = list[tuple[str, str]]
_FEWEST_A_CLASS = 5  # images; with fewer, a class often gets none by chance


def _current(request: Request, plan: Plan) -> dict[str, Path]:
    folder = request.folder
    return {name: folder.path / name for name, x in done(plan).items() if folder.in_place(name) == x}


def _warnings(current: dict[str, Path]) -> list[str]:
    summaries = (Summary.read(path) for path in current.values() if (path / Summary.FILE).exists())
    return list(dict.fromkeys(text for each in summaries for text in each.warnings))


def withheld(request: Request, plan: Plan) -> dict[str, str]:
    export = _current(request, plan).get("export")
    return Card.read(export).withheld if export else {}


def outcome(request: Request, plan: Plan) -> str:
    """As JSON, for scripts. What a stage has yet to make is null."""
    root, current = request.folder.path.absolute(), _current(request, plan)
    found = verdict.stored(current["evaluate"]) if "evaluate" in current else None
    metrics = Metrics.read(current["evaluate"]) if "evaluate" in current else None
    card = Card.read(current["export"]) if "export" in current else None
    scores = ("accuracy", "interval", "balanced_accuracy", "count")
    files = [*(root / "export").glob("model.*"), root / "export/saved_model", root / "report/index.html"]
    facts = {
        "workdir": str(root),
        "version": card and (used := versions.in_use(request.folder)) and used.number,
        "verdict": found and found.verdict,
        "reasons": found and found.reasons,
        **{x: metrics and {key: getattr(metrics[x], key) for key in scores} for x in DOMAINS},
        "baseline": metrics and metrics.baseline,
        "network": Trained.read(current["retrain"]).title if "retrain" in current else None,
        **{key: card and card[key] for key in ("parameters", "bytes", "latency", "int8", "withheld")},
        "files": {file.name: str(file) for file in sorted(files) if file.parent.name in current},
        "warnings": _warnings(current),
        "still_to_run": [name for name in plan if name not in current],
        "next": found and advice.next_step(found, Dataset(root / "ingest"), request.command, root),
    }
    return json.dumps(plain(facts))


def summarize(request: Request, plan: Plan) -> str:
    root, current = request.folder.path, _current(request, plan)
    found = verdict.stored(current["evaluate"]) if "evaluate" in current else None
    rows = [("Verdict", found.verdict)] if found else []
    rows += [
        ("Because" * (not at), printable(text)) for at, text in enumerate(found.reasons if found else ())
    ]
    rows.append(("Run folder", str(root)))
    if "evaluate" in current:
        rows += _scores(root, found, "export" in current)
    if "export" in current:
        card = Card.read(current["export"])
        for title, name, own in ("Model", "model", card), ("INT8", "model.int8", card.int8):
            if own:
                file = _file(current["export"] / f"{name}.onnx")
                rows.append((title, f"{file}, {own['latency']['median_ms']:.2f} ms an image"))
    elif "retrain" in current:
        rows.append(("Model", _file(current["retrain"] / "model.keras")))
    if note := request.folder.outdated("export"):
        rows.append(("Last good export", f"{root / 'export'}. {note}"))
    if "report" in current:
        rows.append(("Report", str(current["report"] / "index.html")))
    if others := [name for name in plan if name not in current]:
        if stale := [name for name in others if (root / name).exists()]:
            rows.append(("Stale", f"{', '.join(stale)} (not made from the current options and data)"))
        rows.append(("Still to run", f"--stage={','.join(others)}"))
    rows += [("Warning", text) for text in _warnings(current)]
    if found:
        step = advice.next_step(found, Dataset(root / "ingest"), request.command, root)
        rows += [("Next", step.advice), ("", step.command)]
    frontier = _frontier(current["tune"]) if "tune" in current and "tune" in request.wanted else ""
    return frontier + table(rows)


def _scores(root: Path, found: Verdict | None, exported: bool) -> Rows:
    metrics = Metrics.read(root / "evaluate")
    trained = Trained.read(root / "retrain")
    rows = []
    if update := metrics.update:
        rows.append(("Update", promotion.headline(update)))
        rows += [("", printable(str(each))) for each in promotion.figures(update)]
        if added := update.added:
            classes = f"; the classes {some(added['classes'], repr)}" * bool(added["classes"])
            rows.append(("Added", f"{added['images']:,} images; {added['labels']:,} labels{classes}"))
        if exported:
            rows.append(
                ("To go back", command("versions", f"--workdir={root}", f"--restore={update.parent}"))
            )
    rows.append(
        ("Target accuracy", _accuracy(metrics.target, bool(found and found.labels == metrics.target.count)))
    )
    rows += [("Your own model", printable(promotion.against(x))) for x in promotion.paired(metrics.baseline)]
    if not trained.apart:
        rows.append(("Source accuracy", _accuracy(metrics.source)))
    return [*rows, *_answers(root), ("Network", printable(trained.title))]


def _frontier(tune: Path) -> str:
    if not (judge := Tuned.read(tune).judge):
        return ""
    choice = Choice.read(tune)
    note = f"({judge.name}, on {judge.images:,} images); --choose=ID exports another"
    rows = [("id", "ms", "MB", "score", note)]
    for row in choice.frontier:
        figures = f"{row.median_ms:.2f}", f"{row.bytes / 1e6:.2f}", percent(row.score)
        title = printable(row.title) + f" ({row.origin})" * bool(row.origin)
        rows.append((row.id + " *" * (row.id == choice.id), *figures, title))
    return table(rows) + "\n\n"


def _accuracy(score: Score, judged: bool = False) -> str:
    """Where the verdict has `judged` it, its bound is the one to go by."""
    if score.interval is None:
        return "unknown: no test image has a label of the model's classes"
    low, high = map(percent, score.interval)
    interval = f"95% interval {low} to {high}, " * (not judged)
    balanced = f"; balanced {percent(score.balanced_accuracy)}" * (score.balanced_accuracy is not None)
    return f"{percent(score.accuracy)} ({interval}{score.count:,} test images){balanced}"


def _answers(root: Path) -> Rows:
    """The export's, which need no label to be held against what the user expects."""
    from components.quality.stored import Stored  # slow to import

    stored = Stored.of(root / "evaluate", Dataset(root / "ingest"))
    counts = stored.usable("target", "train").answers()
    total, classes = sum(counts.values()), len(stored.head)
    shares = some([f"{name}: {count / total:.0%}" for name, count in counts.items()], most=6)
    rows = [("Its answers", f"{shares} (of {total:,} training images)")] * bool(total)
    rare = [name for name in stored.head if counts.get(name, 0) < total * min(0.1 / classes, 0.01)]
    if rare and total >= _FEWEST_A_CLASS * classes and not stored.data.classes_differ:
        rows.append(("Next to never", f"{some(rare)} (see --target_classes)"))
    return rows


def _file(path: Path) -> str:
    return f"{path} ({size(path.stat().st_size)})"
