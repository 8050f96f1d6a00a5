"""The lines that close a run. They draw only on stages that are current."""

import shlex
from pathlib import Path
from typing import Any

from components.assessment import advice, promotion, verdict
from components.core.files import read_json
from components.core.text import percent, printable, size, some, table
from components.data.store import Dataset
from pipeline.engine.copies import Copy
from pipeline.engine.plan import Plan
from pipeline.engine.request import Request


def summarize(request: Request, plan: Plan) -> str:
    root = request.folder.path
    current = {
        name: root / name
        for name, state in plan.items()
        if isinstance(state, Copy) and state.path == root / name
    }
    judged = "evaluate" in current and (current["evaluate"] / verdict.FILE).exists()
    found = verdict.read(current["evaluate"]) if judged else {}
    rows = [("Verdict", found["verdict"])] if found else []
    rows += [("Because" * (not at), printable(text)) for at, text in enumerate(found.get("reasons", ()))]
    rows.append(("Run folder", str(root)))
    if "evaluate" in current:
        metrics = read_json(current["evaluate"] / "metrics.json")
        if update := metrics.get("update"):
            rows.append(("Update", promotion.headline(update)))
            rows += [("", printable(str(each))) for each in promotion.figures(update)]
            if added := update.get("added"):
                classes = f"; the classes {some(added['classes'], repr)}" * bool(added["classes"])
                rows.append(("Added", f"{added['images']:,} images; {added['labels']:,} labels{classes}"))
            if "export" in current:
                words = ["pipeline.versions", f"--workdir={root}", f"--restore={update['parent']}"]
                rows.append(("To go back", shlex.join(["python", "-m", *words])))
        trained = read_json(current["retrain"] / "summary.json") if "retrain" in current else {}
        judged = found.get("labels") == metrics["target"]["count"]
        rows.append(("Target accuracy", _accuracy(metrics["target"], judged)))
        if not trained.get("apart"):  # or it has the target's statistics, and is not for the source
            rows.append(("Source accuracy", _accuracy(metrics["source"])))
        rows += (
            _shares(trained["target_shares"])
            if trained.get("target_shares") and not metrics.get("required")
            else []
        )
        rows += [("Network", printable(trained["title"]))] if "title" in trained else []
    if "export" in current:
        latency = read_json(current["export"] / "model.json").get("latency")
        time = f", {latency['median_ms']:.2f} ms an image" if latency else ""
        rows.append(("Model", _file(current["export"] / "model.onnx") + time))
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
    warnings = dict.fromkeys(warning for path in current.values() for warning in _warnings(path))
    rows += [("Warning", warning) for warning in warnings]
    if found:
        step = advice.next_step(
            found, Dataset(root / "ingest"), request.command, request.options["target"], root
        )
        rows += [("Next", step.advice), ("", step.command)]
    return (_frontier(current["tune"]) if "tune" in current and "tune" in request.wanted else "") + table(
        rows
    )


def _frontier(tune: Path) -> str:
    choice, judge = read_json(tune / "choice.json"), read_json(tune / "summary.json").get("judge")
    if not judge:
        return ""
    rows = [
        (
            "id",
            "ms",
            "MB",
            "score",
            f"({judge['name']}, on {judge['images']:,} images); --choose=ID exports another",
        )
    ]
    for row in choice["frontier"]:
        figures = f"{row['median_ms']:.2f}", f"{row['bytes'] / 1e6:.2f}", percent(row["score"])
        title = printable(row["title"]) + (f" ({row['origin']})" if row["origin"] else "")
        rows.append((row["id"] + " *" * (row["id"] == choice["id"]), *figures, title))
    return table(rows) + "\n\n"


def _accuracy(score: dict[str, Any], judged: bool = False) -> str:
    """Where the verdict has `judged` it, its bound is the one to go by."""
    if score["accuracy"] is None:
        return "unknown: no test image has a label of the model's classes"
    accuracy, low, high = map(percent, (score["accuracy"], *score["interval"]))
    balanced = f"; balanced {percent(score['balanced_accuracy'])}" if "balanced_accuracy" in score else ""
    interval = f"95% interval {low} to {high}, " * (not judged)
    return f"{accuracy} ({interval}{score['count']:,} test images){balanced}"


def _shares(found: dict[str, Any]) -> list[tuple[str, str]]:
    absent = found["absent"] or []
    present = [f"{name}: {share:.0%}" for name, share in found["shares"].items() if name not in absent]
    rows = [
        (
            "Its answers",
            f"{some(present, most=6)} (the likeliest class of {found['images']:,} training images)",
        )
    ]
    return [*rows, ("Next to never", f"{some(absent)} (see --target_classes)")] if absent else rows


def _file(path: Path) -> str:
    return f"{path} ({size(path.stat().st_size)})"


def _warnings(stage: Path) -> list[str]:
    path = stage / "summary.json"
    return read_json(path).get("warnings", []) if path.exists() else []
