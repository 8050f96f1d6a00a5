"""Accuracy against latency on one pair, without target labels.

    python -m benchmarks.budgets --source=pacs/photo --target=pacs/art --into=runs/budgets 0.05 0.1 0.2 20

The budgets are shares of ResNet-18's latency at 128 px. They take turns in one run, which searches once.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

import export
from benchmarks.fine_tune import RESNET
from components.core import runtime
from components.core.files import read_json, write_json
from components.core.shared_options import RuntimeOptions
from components.features import hub
from models.spec import Prefix
from pipeline.engine import child


def resnet_ms(into: Path) -> float:
    """ResNet-18's at 128 px. It is kept, so that a repeated command has the same budgets."""
    from models.build import build_prefix

    into.mkdir(parents=True, exist_ok=True)
    if not (record := into / "resnet.json").exists():
        with tempfile.TemporaryDirectory() as scratch:
            network = build_prefix(Prefix.whole(hub.fetch("pretrained", RESNET), 128))
            export.write_onnx(network, path := Path(scratch, "resnet.onnx"))
            write_json(record, min(export.measure_latency(path).median_ms for _ in range(5)))
    return read_json(record)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shares", nargs="+", type=float)
    for name in ("--source", "--target", "--into"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    runtime.start_tensorflow(RuntimeOptions(threads=given.threads))
    resnet, workdir, points = resnet_ms(given.into), given.into / "run", []
    flags = {
        "source": given.source,
        "target": given.target,
        "target_labels": "none",
        "threads": given.threads,
    }
    for share in given.shares:
        with child.start(flags | {"workdir": workdir, "max_latency_ms": round(share * resnet, 2)}) as run:
            if run.wait():
                sys.exit(f"The run within {share} failed.")
        card, title = (
            read_json(workdir / "export/model.json"),
            read_json(workdir / "retrain/summary.json")["title"],
        )
        accuracy, (low, high) = card["test"]["accuracy"], card["test"]["interval"]
        points.append((card["latency"]["median_ms"] / resnet, 100 * accuracy, 100 * low, 100 * high))
        print(
            f"within {share}: {accuracy:.1%} ({low:.1%} to {high:.1%}) at {points[-1][0]:.2f}, {title}",
            flush=True,
        )

    x, y, lows, highs = zip(*sorted(points), strict=True)
    axes = (figure := Figure((5, 3), layout="constrained")).subplots()
    axes.plot(x, y, "o-")
    axes.vlines(x, lows, highs, alpha=0.4)
    axes.set(xlabel="latency, over ResNet-18's at 128 px", ylabel="test accuracy, %", xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_title(f"{given.source.name} → {given.target.name}, without target labels")
    axes.grid(alpha=0.3)
    figure.savefig(given.into / "budgets.png", dpi=120)


if __name__ == "__main__":
    main()
