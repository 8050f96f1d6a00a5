"""How well the race's training loss ranks its cells, judged by whole retrainings of each.

    python -m benchmarks.race_score --workdir=RUN

RUN is a run from scratch that raced cells, at least as far as `tune`. Accuracy is on the target's validation
images, whose labels the run may have hidden.
"""

import argparse
from pathlib import Path
from typing import Any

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
    saved = read_json(workdir / "run.json")["options"]
    runtime.start_tensorflow(RuntimeOptions.from_flags(saved))
    from components.training import distribute, loop
    from components.training.retraining import Retraining
    from components.training.student import chosen_options

    data, known = Dataset(workdir / "ingest"), dict[str, float]()

    def accuracy(contestant: dict[str, Any]) -> float:
        title, choice = contestant["title"], contestant["choice"]
        if title not in known:
            options, genotype = (
                chosen_options(RetrainOptions.from_flags(saved), choice),
                Genotype.from_dict(choice["genotype"]),
            )
            task = Retraining(genotype, options, data, saved["seed"], distribute.local_strategy())
            loop.train(task, title, folder=None)
            task.model()
            judged = data.scoring_subset("target", "validation").relabeled(data.classes, task.problem.classes)
            known[title] = float((task.probabilities(judged).argmax(1) == judged.labels).mean())
        losses = " ".join(f"{loss:.3f}" for loss in contestant["losses"])
        print(f"{title}: losses {losses}, accuracy {known[title]:.1%}", flush=True)
        return known[title]

    for race in reversed(read_json(workdir / "tune/summary.json")["cell_races"]):
        found = list(map(accuracy, race["contestants"]))
        places = [1e3 * len(each["losses"]) - each["losses"][-1] for each in race["contestants"]]
        print(f"Spearman's correlation of place and accuracy: {spearmanr(places, found).statistic:.2f}")
        print(f"first {found[0]:.1%}, chosen {found[race['winner']]:.1%}, best {max(found):.1%}", flush=True)


if __name__ == "__main__":
    main()
