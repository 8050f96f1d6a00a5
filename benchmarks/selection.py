"""The selection under a latency budget, against one fixed recipe, on pairs with some target labels.

    python -m benchmarks.selection DIR --into=runs/selection [--labels=100] [--share=0.4] [PAIR ...]

DIR holds <pair>/{source,target}/<class>/*. A target image is fresh if the MD5 of its file begins with 0 to 4.
A run gets the others, with random labels, and is scored on the fresh ones. The recipe is MobileNetV4-small at
the largest size that fits, with a logistic regression in which the source and those labels weigh the same.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import adaptnas
import export
from benchmarks.fields import protocol
from benchmarks.fine_tune import RESNET
from components.core import runtime
from components.core.files import read_json, write_json
from components.core.shared_options import SMALL_BACKBONES, RuntimeOptions
from components.core.text import table
from components.features import hub
from models.spec import Prefix
from pipeline.engine import child

_TIMINGS = 5


def frozen(name: str, size: int, path: Path) -> float:
    """Writes a backbone's pooled features as ONNX, and returns its latency."""
    from models.build import build_prefix

    export.write_onnx(build_prefix(Prefix.whole(hub.fetch("pretrained", name), size)), path)
    return min(export.measure_latency(path).median_ms for _ in range(_TIMINGS))


def resnet_ms(into: Path) -> float:
    """ResNet-18's at 128 px. It is kept, so that a repeated command has the same budgets."""
    into.mkdir(parents=True, exist_ok=True)
    if not (record := into / "resnet.json").exists():
        with tempfile.TemporaryDirectory() as scratch:
            write_json(record, frozen(RESNET, 128, Path(scratch, "resnet.onnx")))
    return read_json(record)


def split(pair: Path, into: Path, count: int) -> tuple[list[Path], list[Path]]:
    """Writes the flat field and its labels. Returns the labeled images and the fresh ones."""
    field, fresh = protocol.split(pair, into / "field")
    names = np.array(list(field))[np.random.default_rng(0).permutation(len(field))[:count]].tolist()
    with (into / "labels.csv").open("w", newline="") as text:
        csv.writer(text).writerows([("path", "label"), *((name, field[name].parent.name) for name in names)])
    return [field[name] for name in names], fresh


def fixed_recipe(network: export.Classifier, groups: list[list[Path]], fresh: list[Path]) -> np.ndarray:
    def features(files: list[Path]) -> np.ndarray:
        images = (
            Image.open(x).convert("RGB").resize(network.image_shape[:2], Image.Resampling.BILINEAR)
            for x in files
        )
        return np.concatenate([network(np.asarray(each)[None]) for each in images])

    files = [file for group in groups for file in group]
    weights = np.concatenate([np.full(len(group), 1 / len(group) / len(groups)) for group in groups])
    scaler = StandardScaler().fit(x := features(files))
    head = LogisticRegression(C=100, max_iter=300).fit(
        scaler.transform(x), [x.parent.name for x in files], weights
    )
    return head.predict(scaler.transform(features(fresh)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*")
    parser.add_argument("--into", type=Path, required=True)
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--share", type=float, default=0.4, help="of ResNet-18's latency at 128 px")
    parser.add_argument("--threads", type=int)
    given = parser.parse_intermixed_args()
    runtime.start_tensorflow(RuntimeOptions(threads=given.threads))
    limit = round(given.share * resnet_ms(given.into), 2)
    with tempfile.TemporaryDirectory() as scratch:
        path, name = Path(scratch, "fixed.onnx"), SMALL_BACKBONES["mobilenetv4"]
        size = next(size for size in range(288, 0, -32) if frozen(name, size, path) <= limit)
        network = export.Classifier(path, given.threads)
    rows: list[tuple[str, ...]] = [("pair", f"fixed, {size} px", f"selected, within {limit} ms", "")]
    scores = []
    for pair in (given.folder / x for x in given.pairs) if given.pairs else sorted(given.folder.glob("*/")):
        own = given.into / pair.name
        labeled, fresh = split(pair, own, given.labels)
        flags = {"source": pair / "source", "target": own / "field", "target_labels_from": own / "labels.csv"}
        with child.start(
            flags | {"workdir": own / "run", "max_latency_ms": limit, "threads": given.threads}
        ) as run:
            if run.wait():
                sys.exit(f"The run on {pair.name} failed.")
        fixed = fixed_recipe(network, [sorted(pair.glob("source/*/*")), labeled], fresh)
        selected = adaptnas.load(own / "run").predict(fresh)
        scores.append(
            [np.mean(np.array(each) == [x.parent.name for x in fresh]) for each in (fixed, selected)]
        )
        rows.append(
            (
                pair.name,
                *(f"{x:.1%}" for x in scores[-1]),
                read_json(own / "run/retrain/summary.json")["title"],
            )
        )
    print(table([*rows, ("mean", *(f"{x:.1%}" for x in np.mean(scores, 0)), "")]))


if __name__ == "__main__":
    main()
