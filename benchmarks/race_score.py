"""How well the race's training loss ranks its cells, judged by whole retrainings of each.

    python -m benchmarks.race_score --workdir=RUN

RUN is a run from scratch that raced cells, at least as far as `tune`. Accuracy is on the target's validation
images, whose labels the run may have hidden.
"""

import argparse
from pathlib import Path

from scipy.stats import spearmanr

from components.core import runtime
from components.core.files import read_json
from components.core.shared_options import RuntimeOptions
from components.data.store import Dataset
from components.training.options import RetrainOptions
from models.genotype import Genotype


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workdir", type=Path, required=True)
    workdir = parser.parse_args().workdir
    saved, race = (
        read_json(workdir / "run.json")["options"],
        read_json(workdir / "tune/summary.json")["cell_races"][0],
    )
    runtime.start_tensorflow(RuntimeOptions.from_flags(saved))
    from components.training import distribute, loop
    from components.training.retraining import Retraining
    from components.training.student import chosen_options

    data, accuracies = Dataset(workdir / "ingest"), []
    for each in race["contestants"]:
        options = chosen_options(RetrainOptions.from_flags(saved), each["choice"])
        genotype = Genotype.from_dict(each["choice"]["genotype"])
        task = Retraining(genotype, options, data, saved["seed"], distribute.local_strategy())
        loop.train(task, each["title"], folder=None)
        task.model()
        judged = data.scoring_subset("target", "validation").relabeled(data.classes, task.problem.classes)
        accuracies.append(float((task.probabilities(judged).argmax(1) == judged.labels).mean()))
        losses = " ".join(f"{loss:.3f}" for loss in each["losses"])
        print(f"{each['title']}: losses {losses}, accuracy {accuracies[-1]:.1%}", flush=True)
    places = [-len(each["losses"]) * 1e3 + each["losses"][-1] for each in race["contestants"]]
    print(f"Spearman's correlation of place and accuracy: {-spearmanr(places, accuracies).statistic:.2f}")
    print(f"derived {accuracies[0]:.1%}, chosen {accuracies[race['winner']]:.1%}, best {max(accuracies):.1%}")


if __name__ == "__main__":
    main()
