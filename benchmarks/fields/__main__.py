"""The default run without target labels, on real pairs of domains, and whether its warnings find failures.

    python -m benchmarks.fields DIR [PAIR ...] [--into=runs/fields]

DIR holds <pair>/{source,target}/<class>/*. A run gets the target images whose MD5 begins with 5 to f, as a
flat folder. Its export is scored on all target images, beside the commonest class and a linear head on
DINOv2-small that knows only the source. Each pair is also reversed, and cut to half of its classes, on the
run's embeddings. Finished work is not repeated.
"""

import argparse
import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import adaptnas
from benchmarks.fields import protocol
from components.core import runtime
from components.core.files import file_digest, read_json, read_progress, write_json
from components.core.shared_options import RuntimeOptions
from components.core.text import table
from components.data.store import Dataset
from components.data.teacher import AGREEING, FIRST, Teacher
from components.quality import verdict
from pipeline.engine import child

Values = dict[str, Any]


def scores(run: Path, field: Mapping[str, Path], fresh: Sequence[Path], threads: int | None) -> Values:
    files = [*field.values(), *fresh]
    truth, data = np.array([file.parent.name for file in files]), Dataset(run / "ingest")
    right = np.array(adaptnas.load(run, threads=threads).predict(files)) == truth
    found = {"commonest": np.unique(truth, return_counts=True)[1].max() / len(truth), "linear": None}
    if (run / "teach").exists() and (teacher := Teacher.among({"teach": run / "teach"})):
        source, stored = data.subset("source", "train").labeled, teacher.embeddings(FIRST)
        head = LogisticRegression(C=10, max_iter=500, class_weight="balanced")
        head.fit(
            normalize(stored["source"][source.rows].astype(float)), np.array(data.classes)[source.labels]
        )
        seen = [field[Path(path).name] for path in data.paths("target")]
        others = [file for file in files if file not in seen]
        x = np.concatenate(
            [stored["target"], protocol.embedded(teacher, data, others, threads, FIRST)], dtype=float
        )
        found["linear"] = head.score(normalize(x), [file.parent.name for file in seen + others])
    return found | {"model": right.mean(), "fresh": right[len(field) :].mean()}


def varied(run: Path, field: Mapping[str, Path]) -> Values:
    from benchmarks.fields.variations import Variations

    if not ((run / "teach").exists() and Teacher.among({"teach": run / "teach"})):
        return {}
    each = Variations(run, {name: file.parent.name for name, file in field.items()})
    return {title: dataclasses.asdict(each.outcome(own, x)) for title, own, x in each.problems()}


def measured(pair: Path, into: Path, threads: int | None) -> Values:
    (field, fresh), run = protocol.split(pair, into / "field"), into / "run"
    with child.start(
        {"source": pair / "source", "target": into / "field", "workdir": run, "threads": threads}
    ) as process:
        if process.wait():
            sys.exit(f"The run on {pair.name} failed.")

    def remembered(name: str, of: str, compute: Callable[[], Values]) -> Values:
        if (read_progress(into / name) or {}).get("of") != (digest := file_digest(run / of)):
            write_json(into / name, {"of": digest, "found": compute()})
        return read_json(into / name)["found"]

    return remembered("scores.json", "export/model.onnx", lambda: scores(run, field, fresh, threads)) | {
        "problems": remembered("problems.json", "retrain/summary.json", lambda: varied(run, field)),
        "verdict": read_json(run / "evaluate/verdict.json"),
        "title": "{title}: {ms:.2f} ms, {mb:.1f} MB".format(
            title=read_json(run / "retrain/summary.json")["title"],
            ms=(card := read_json(run / "export/model.json"))["latency"]["median_ms"],
            mb=card["bytes"] / 1e6,
        ),
    }


def report(pairs: Mapping[str, Values]) -> None:
    from benchmarks.fields.variations import HALF

    def percent(*shares: float | None) -> list[str]:
        return ["" if share is None else f"{share:.1%}" for share in shares]

    columns = ("commonest", "linear", "model", "fresh")
    rows = [
        (name, *percent(*map(x.get, columns)), x["verdict"]["verdict"], x["title"])
        for name, x in pairs.items()
    ]
    means = (
        float(np.mean([np.nan if x[key] is None else x[key] for x in pairs.values()])) for key in columns
    )
    print(table([("pair", *columns, "verdict", ""), *rows, ("mean", *percent(*means), "", "")]))

    cases = {(name, title): x for name, pair in pairs.items() for title, x in pair["problems"].items()}
    rows = [(*key, *percent(x["model"], x["agreement"])) for key, x in cases.items()]
    print(table([("pair", "", "model", "the teachers' agreement"), *rows]))
    for title in (HALF, "reversed"):
        if found := [x["model"] for key, x in cases.items() if key[1] == title]:
            print(f"{title}: {np.mean(found):.1%} on average over {len(found)}")
    for side, fails in (("under", True), ("over", False)):
        warned = [
            (x["agreement"] or 1) < AGREEING for x in cases.values() if (x["model"] < verdict.BAR) == fails
        ]
        print(f"teachers at odds: {sum(warned)} of the {len(warned)} problems {side} {verdict.BAR:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*")
    parser.add_argument("--into", type=Path, default=Path("runs/fields"))
    parser.add_argument("--threads", type=int)
    given = parser.parse_intermixed_args()
    pairs = [given.folder / name for name in given.pairs] or sorted(
        x.parent for x in given.folder.glob("*/source")
    )
    if not pairs or not all(any(pair.glob("target/*/*")) for pair in pairs):
        parser.error(f"{given.folder} must hold <pair>/source/<class>/* and <pair>/target/<class>/*.")
    runtime.start_tensorflow(RuntimeOptions(threads=given.threads))
    report({pair.name: measured(pair, given.into / pair.name, given.threads) for pair in pairs})


if __name__ == "__main__":
    main()
