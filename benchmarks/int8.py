"""INT8 against float, on images that no run has seen.

    python -m benchmarks.int8 DIR [PAIR ...] [--into=runs/fields]

It follows `benchmarks.fields`, and adds the INT8 files to each of its runs. The tolerance is lifted, so that
a file which the gate would withhold is measured too. Foreign images are those of the other pairs' targets to
which the float model gives no class.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.fields import protocol
from components.core.text import table
from components.data.decoding.images import Preprocessing, load_image
from pipeline.engine import child

_FOREIGN = 30  # images of each other pair


def rows(pair: Path, into: Path) -> list[tuple[str, ...]]:
    from export import Classifier, lite  # slow to import

    flags = {"export_int8": True, "export_tflite": True, "export_int8_tolerance": 1}
    with child.start({"workdir": into / "run", "stage": "export,report", **flags}) as process:
        if process.wait() not in (0, 3):
            sys.exit(f"The export of {pair.name} failed.")
    card = json.loads(((export := into / "run/export") / "model.json").read_bytes())
    fresh, steps = protocol.split(pair, into / "field")[1], Preprocessing.from_dict(card["preprocessing"])
    others = (sorted(x.glob("*/*")) for x in sorted(pair.parent.glob("*/target")) if x.parent != pair)
    foreign = [file for each in others for file in each[:: len(each) // _FOREIGN][:_FOREIGN]]
    images = [steps.center(load_image(file, steps))[None] for file in fresh + foreign]
    truth = np.array([card["classes"].index(file.parent.name) for file in fresh])

    def answers(name: str) -> list[np.ndarray]:
        decide = lite.load(export / name)[0] if "lite" in name else Classifier(export / name, 1).decide
        return np.split(np.concatenate([decide(image)[1] for image in images]), [len(fresh)])

    (exact, strange), found = answers("model.onnx"), []
    for name, key in ("model.int8.onnx", "int8"), ("model.int8.tflite", "int8_tflite"):
        if facts := card[key]:
            own, others_ = answers(name)
            speed = "latency" in facts and card["latency"]["median_ms"] / facts["latency"]["median_ms"]
            gain = 100 * (np.mean(own == truth) - np.mean(exact == truth))
            shares = facts["agreement"], np.mean(own == exact), np.mean(others_[strange < 0] < 0)
            ratios = f"{facts['bytes'] / card['bytes']:.2f}", f"{speed:.2f}" if speed else ""
            found.append(
                (pair.name, name, str(len(own)), f"{gain:+.1f}", *(f"{x:.1%}" for x in shares), *ratios)
            )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*")
    parser.add_argument("--into", type=Path, default=Path("runs/fields"))
    given = parser.parse_intermixed_args()
    names = given.pairs or sorted(x.parent.name for x in given.folder.glob("*/source"))
    header = (
        "pair",
        "file",
        "images",
        "accuracy",
        "gate",
        "same decision",
        "foreign rejected",
        "size",
        "speed",
    )
    print(table([header, *(x for name in names for x in rows(given.folder / name, given.into / name))]))


if __name__ == "__main__":
    main()
