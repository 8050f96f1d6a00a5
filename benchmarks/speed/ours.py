"""Our side: the steps that the stages run, with their reading and augmentation of real batches."""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from components.core import runtime
from components.core.chunks import ahead
from components.core.shared_options import RuntimeOptions
from components.data.store import Dataset


def main(work: str, method: str, setup: dict[str, Any]) -> None:
    runtime.start_tensorflow(RuntimeOptions())
    from components.spaces.cells.task import Search
    from components.training import distribute
    from components.training.options import RetrainOptions
    from components.training.search_options import SearchOptions
    from components.training.trainer import Trainer
    from export.latency import measure_latency
    from export.onnx_model import write_onnx
    from models.cells.genotype import Genotype
    from models.spec import Cells, ModelSpec

    data, strategy = Dataset(Path(setup["ingest"])), distribute.strategy()
    common = {"channels": setup["channels"], "batch_size": setup["batch"], "steps": 1000}
    common |= {"stem": "small", "augmentation": "crop", "standardize": False}
    task: Any
    if work == "search":
        task = Search(SearchOptions(cells=6, method=method, **common), data, setup["seed"], strategy)
    else:
        options = RetrainOptions(cells=5, on="source", drop_path=0, auxiliary_weight=0, **common)
        cells = Cells(Genotype.from_dict(setup["cell"]), options.cells, options.channels)
        task = Trainer(ModelSpec(data.image_size, cells=cells), options, data, setup["seed"], strategy)

    for step, line in enumerate(sys.stdin):
        reply: dict[str, Any] = {}
        inputs: Any
        start = time.perf_counter()
        if json.loads(line) == "waiting_share":
            # Steps back to back, as in the loop, where the next batch is prepared during a step.
            working = 0.0
            for inputs in ahead(task.prepare, range(step, step + setup["stretch"])):
                began = time.perf_counter()
                task.step(inputs)["loss"].numpy()
                working += time.perf_counter() - began
            reply["answer"] = 1 - working / (time.perf_counter() - start)
        elif json.loads(line) == "onnx_latency_ms" and isinstance(task, Trainer):
            with tempfile.TemporaryDirectory() as scratch:
                write_onnx(task.inference.model(), Path(scratch, "model.onnx"))
                reply["answer"] = measure_latency(Path(scratch, "model.onnx")).median_ms
        else:
            inputs = task.prepare(step)
            if isinstance(task, Search):
                logits = task.supernet.architecture.numpy()
                drawn = [inputs[phase][1]["noise"].numpy() + logits for phase in ("weights", "architecture")]
                reply["paths"] = [scores.argmax(-1).tolist() for scores in drawn]
            task.step(inputs)["loss"].numpy()
            reply["seconds"] = time.perf_counter() - start
        reply["bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
