"""The default run without target labels, on real pairs of domains, and whether its verdict can be trusted.

    python -m benchmarks.fields DIR [PAIR ...] [--into=runs/fields]

DIR holds <pair>/{source,target}/<class>/*. A run gets the target images whose MD5 begins with 5 to f, as a
flat folder. Its export is scored on all target images, beside the commonest class and a linear head on
DINOv2-small that knows only the source. Each pair is also reversed, and cut to half of its classes, on the
run's embeddings. Estimates and verdicts come from constants that were fitted without the pair. Finished work
is not repeated.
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
from benchmarks import estimates
from benchmarks.fields import protocol
from components.assessment import estimate, verdict
from components.assessment.signs import Consensus
from components.core import runtime
from components.core.files import file_digest, read_json, read_progress, write_json
from components.core.shared_options import RuntimeOptions
from components.core.text import table
from components.data.store import Dataset
from components.data.teacher import FIRST, Teacher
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
        "verdict": read_json(run / "evaluate" / verdict.FILE),
        "title": read_json(run / "retrain/summary.json")["title"],
    }


def fitted(pairs: Sequence[Values], alone: bool = False) -> estimate.Constants:
    """To the teachers' accuracy, or to that of each alone."""
    cases = [
        (estimate.of_teachers(Consensus(**consensus), x["classes"]), accuracy)
        for pair in pairs
        for x in pair["problems"].values()
        for consensus, accuracy in (x["alone"] if alone else [(x["consensus"], x["teachers"])])
    ]
    return estimates.fit(cases) if cases else estimate.LONE if alone else estimate.COMMITTEE


def judged(pair: Values, title: str, constants: estimate.Constants) -> tuple[float, Values]:
    """The accuracy and the verdict. A variation's has fewer findings, so it errs towards `ship`."""
    if title:
        found = pair["problems"][title]
        consensus, truth, support = Consensus(**found["consensus"]), found["model"], found["support"]
        agreement = verdict.Share(consensus.agreement or 0, consensus.images)
        evidence = verdict.Evidence(None, independent=agreement, ambiguity=consensus.ambiguity)
    else:
        signs, evidence = estimates.signs_and_evidence(pair["verdict"])
        if not signs.consensus:
            return pair["model"], pair["verdict"]
        found, consensus, truth, support = (
            pair["problems"][title],
            signs.consensus,
            pair["model"],
            signs.support,
        )
    estimated = estimate.taught(consensus, found["classes"], support, constants)
    return truth, verdict.decide(dataclasses.replace(evidence, estimated=estimated))


def report(pairs: Mapping[str, Values]) -> None:
    from benchmarks.fields.variations import HALF

    def percent(*shares: float | None) -> list[str]:
        return ["" if share is None else f"{share:.1%}" for share in shares]

    def said(found: Values) -> list[str]:
        return ["{accuracy:.0%} ({low:.0%} to {high:.0%})".format(**found["estimate"]), found["verdict"]]

    others = {name: [x for key, x in pairs.items() if key != name] for name in pairs}
    cases = {
        (name, title): judged(pair, title, constants)
        for name, pair in pairs.items()
        for constants in [fitted(others[name])]
        for title in pair["problems"] or [""]
    }
    columns = ("commonest", "linear", "model", "fresh")
    rows = [
        (name, *percent(*map(x.get, columns)), *said(cases[name, ""][1]), x["title"])
        for name, x in pairs.items()
    ]
    means = (
        float(np.mean([np.nan if x[key] is None else x[key] for x in pairs.values()])) for key in columns
    )
    print(
        table([("pair", *columns, "estimate", "verdict", ""), *rows, ("mean", *percent(*means), "", "", "")])
    )
    print(table([(*key, *percent(truth), *said(x)) for key, (truth, x) in cases.items() if key[1]]))
    for title in (HALF, "reversed"):
        if found := [truth for key, (truth, _) in cases.items() if key[1] == title]:
            print(f"{title}: {np.mean(found):.1%} on average over {len(found)}")
    shipped = [truth for truth, x in cases.values() if x["verdict"] == verdict.SHIP]
    print(
        f"ship: {len(shipped)} of {len(cases)}, of which {sum(x < verdict.GOOD for x in shipped)} under 80%"
    )
    _errors("the estimate", [(truth, x["estimate"]) for truth, x in cases.values()])
    lone = [
        (accuracy, dataclasses.asdict(estimate.taught(Consensus(**consensus), x["classes"], 1, constants)))
        for name, pair in pairs.items()
        for constants in [fitted(others[name], alone=True)]
        for x in pair["problems"].values()
        for consensus, accuracy in x["alone"]
    ]
    if lone:
        _errors("that of a lone teacher", lone)
        print(f"fitted to all: {fitted(list(pairs.values()))}; alone, {fitted(list(pairs.values()), True)}")


def _errors(title: str, cases: Sequence[tuple[float, Values]]) -> None:
    errors = [100 * abs(truth - x["accuracy"]) for truth, x in cases]
    held, width = (
        sum(x["low"] <= truth <= x["high"] for truth, x in cases),
        [x["high"] - x["low"] for _, x in cases],
    )
    print(
        f"{title}: {np.mean(errors):.1f} points off on average, at most {max(errors):.1f}; "
        f"the range holds {held} of {len(cases)}, and is {100 * np.mean(width):.0f} points wide"
    )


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
