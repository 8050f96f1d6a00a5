"""How often the search's health check warns, on real labels and on shuffled ones.

    python -m benchmarks.search_health --workdir=RUN [--seeds=10] [--shuffled]

RUN is a run from scratch, at least as far as `ingest`. Its options give the search.
"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np

from components.core import runtime
from components.core.files import read_json
from components.core.shared_options import RuntimeOptions
from components.data.store import Dataset, Subset
from components.search import health
from components.training.search_options import SearchOptions


class Shuffled(Dataset):
    def subset(self, domain: str, split: str) -> Subset:
        subset = super().subset(domain, split)
        return dataclasses.replace(subset, labels=np.random.default_rng(0).permutation(subset.labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--shuffled", action="store_true")
    given = parser.parse_args()
    saved = read_json(given.workdir / "run.json")["options"]
    runtime.start_tensorflow(RuntimeOptions.from_flags(saved))
    from components.search.retrained import RetrainedSearch
    from components.search.task import Search
    from components.training import distribute, loop

    options, warned = SearchOptions.from_flags(saved), 0
    data = (Shuffled if given.shuffled else Dataset)(given.workdir / "ingest")
    kind = Search if options.recipe == "paper" else RetrainedSearch
    for seed in range(given.seeds):
        search = kind(options, data, seed, distribute.local_strategy())
        curves = loop.train(search, f"seed {seed}", folder=None).curves.lines
        signs = health.Signs.of(curves, search.problem, options.batch_size)
        logits = search.supernet.architecture.numpy()
        warnings = health.warnings(logits, options.operation_names, search.problem.spec) or signs.warnings()
        warned += bool(warnings)
        print(f"seed {seed}: {signs} {' '.join(warnings)}", flush=True)
    print(f"{warned} of {given.seeds} searches warned")


if __name__ == "__main__":
    main()
