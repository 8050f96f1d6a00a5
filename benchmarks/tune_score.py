"""How well the label-free tuning score ranks trials, judged by labels that the run hid.

    python -m benchmarks.tune_score --workdir=RUN [--trials=8] [--steps=200]

RUN is a run made with `--target_labels=none` and a `--genotype`, at least as far as `derive`.
Only validation images are used.
"""

import argparse
import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from components.core import runtime
from components.core.files import read_json
from components.core.shared_options import RuntimeOptions
from components.data.store import Dataset
from components.training.options import RetrainOptions
from components.tune import scores
from models.genotype import Genotype


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--steps", type=int, default=200)
    flags = parser.parse_args()
    saved = read_json(flags.workdir / "run.json")["options"]
    runtime.start_tensorflow(RuntimeOptions.from_flags(saved))
    from components.training import distribute, loop
    from components.training.retraining import Retraining
    from components.tune import trials

    data = Dataset(flags.workdir / "ingest")
    genotype = Genotype.from_dict(read_json(flags.workdir / "derive/genotype.json"))
    options = dataclasses.replace(RetrainOptions.from_flags(saved), steps=flags.steps)
    task = Retraining(genotype, options, data, saved["seed"], distribute.local_strategy())
    validation = data.scoring_subset("target", "validation").relabeled(data.classes, task.problem.classes)
    accuracies = []

    def run(values: dict[str, Any], index: int) -> float:
        task.restart(dataclasses.replace(options, **values))
        loop.train(task, f"trial {index + 1}", folder=None)
        task.model()
        probabilities = task.probabilities(validation)
        accuracies.append(scores.score(scores.ACCURACY, probabilities, validation.labels))
        return scores.mutual_information(probabilities)

    given = trials.tuned_values(options, data.picks.cutout, task.problem.adapts)
    with tempfile.TemporaryDirectory() as scratch:
        done = trials.search(given, flags.trials, saved["seed"], run, Path(scratch, "trials.json"))
    found = [trial["score"] for trial in done if not trial["error"]]
    for score, accuracy in zip(found, accuracies, strict=True):
        print(f"score {score:.3f}  accuracy {accuracy:.1%}")
    print(f"Spearman's rank correlation: {spearmanr(found, accuracies).statistic:.2f}")
    print(
        f"accuracy of the first trial {accuracies[0]:.1%}, the chosen {accuracies[np.argmax(found)]:.1%}, ",
        end="",
    )
    print(f"the best {max(accuracies):.1%}")


if __name__ == "__main__":
    main()
