"""Makes short runs without target labels, good and bad, for `benchmarks.estimates` and `benchmarks.drift`.

    python -m benchmarks.short_runs --digits=DIR --photographs=DIR --workdir=DIR [RECIPE ...]

--digits holds mnist, usps, mnist_m and svhn as .npz files; --photographs holds pacs/ and office/.
"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.fine_tune import RESNET
from pipeline.engine import child

_FLAGS = {"preset": "demo", "genotype": "random", "target_labels": "none", "threads": 1, "tune_race": False}
_DIGITS = [
    ("mnist", "usps"),
    ("svhn", "mnist"),
    ("mnist", "mnist_m"),
    ("usps", "svhn"),
    ("mnist_m", "usps"),
    ("svhn", "mnist_m"),
]
_PHOTOGRAPHS = [("pacs/photo", "pacs/art"), ("office/amazon", "office/webcam")]
_FEW_DIGITS, _TAUGHT = {"ingest_max_images": 4000}, {"tune_steps": 30, "retrain_steps": 200}

Pairs = list[tuple[str, str]]


def _both_ways(pairs: Pairs) -> Pairs:
    return pairs + [(target, source) for source, target in pairs]


_RECIPES: dict[str, tuple[Pairs, dict[str, Any]]] = {
    "adapted": (_both_ways(_DIGITS), _FEW_DIGITS | {"retrain_steps": 600}),
    "alone": (_DIGITS, _FEW_DIGITS | {"retrain_steps": 300, "retrain_adaptation": "none"}),
    "self_trained": (
        [("mnist", "svhn"), ("svhn", "usps"), ("mnist_m", "usps"), ("usps", "mnist_m")],
        _FEW_DIGITS | {"retrain_steps": 600, "retrain_survey": 0},
    ),
    "hasty": (_DIGITS[:3], _FEW_DIGITS | {"retrain_steps": 80}),
    "scratch": (_both_ways(_PHOTOGRAPHS), {"pretrained": "none", "image_size": 32, "retrain_steps": 400}),
    "resnet": (_both_ways(_PHOTOGRAPHS), _TAUGHT | {"pretrained": RESNET, "ingest_max_images": 1000}),
    "dinov2": (_both_ways(_PHOTOGRAPHS)[1:], _TAUGHT | {"pretrained_stem": "none", "ingest_max_images": 500}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("digits", "photographs", "workdir"):
        parser.add_argument(f"--{flag}", type=Path, required=True)
    parser.add_argument("--stage", default="all", help="as for pipeline.run")
    parser.add_argument("recipes", nargs="*", default=list(_RECIPES))
    given = parser.parse_args()

    def place(name: str) -> Path:
        return given.photographs / name if "/" in name else given.digits / f"{name}.npz"

    for recipe in given.recipes:
        pairs, flags = _RECIPES[recipe]
        for seed, (source, target) in enumerate(pairs):
            folder = given.workdir / f"{Path(source).name}-{Path(target).name}-{recipe}"
            run = {"source": place(source), "target": place(target), "seed": seed, "workdir": folder}
            with child.start(_FLAGS | flags | run | {"stage": given.stage}) as process:
                if process.wait():
                    raise SystemExit(f"The run in {folder} failed.")


if __name__ == "__main__":
    main()
