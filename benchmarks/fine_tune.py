"""What one would do without this pipeline: ResNet-18 at 128 px, fine-tuned on a run's source alone.

    python -m benchmarks.fine_tune --workdir=RUN [--steps=200]

RUN is a finished run on photographs. All weights are tuned by Adam, with batch norm frozen, on crops, mirror
images and color jitter. The run's export is then timed beside it, in turns. `--steps=0` only times.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from components.core import runtime
from components.core.shared_options import RuntimeOptions
from components.data.batches import Sampler
from components.data.store import DOMAINS, Dataset
from components.features import hub
from components.features.views import Views
from models.spec import Prefix

RESNET = "timm/resnet18.a1_in1k"
_SIZE, _BATCH, _RATE, _TURNS = 128, 32, 1e-4, 9


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--threads", type=int)
    flags = parser.parse_args()
    runtime.start_tensorflow(RuntimeOptions(threads=flags.threads))
    import keras

    import export
    from models.build import build_prefix

    data, network = Dataset(flags.workdir / "ingest").at(_SIZE), hub.fetch("pretrained", RESNET)
    keras.utils.set_random_seed(0)
    body = build_prefix(Prefix.whole(network, _SIZE))
    logits = keras.layers.Dense(len(data.classes_of("source")), kernel_initializer="zeros")(body.output)
    model = keras.Model(body.input, keras.layers.Softmax()(logits))
    if flags.steps:
        _fine_tune(model, data, flags.steps)
        for domain in DOMAINS:
            test = data.scoring_subset(domain, "test").labeled
            right = model.predict(test.take(size=_SIZE), verbose=0).argmax(1) == test.labels
            print(f"{domain}: {right.mean():.1%} of {len(test)} test images")
    with tempfile.TemporaryDirectory() as scratch:
        export.write_onnx(model, peer := Path(scratch, "resnet.onnx"))
        files = peer, flags.workdir / "export/model.onnx"
        timings = [[export.measure_latency(file).median_ms for file in files] for _ in range(_TURNS)]
    ratios = sorted(ours / theirs for theirs, ours in timings)
    print(f"ResNet-18 takes {statistics.median(theirs for theirs, _ in timings):.1f} ms")
    print(f"the run's: {statistics.median(ratios):.2f} times that ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def _fine_tune(model: Any, data: Dataset, steps: int) -> None:
    import keras

    sampler, views = Sampler(data.subset("source", "train").labeled, 0, "fine_tune"), Views(0, True, False)
    largest = data.at(max(data.sizes)).everything("source").images
    # The new head goes first, alone and fast, so that its first errors do not tear up the features.
    for first, last, rate in ((0, steps // 4, 100 * _RATE), (steps // 4, steps, _RATE)):
        for layer in model.layers[:-2]:
            layer.trainable = bool(first)
        schedule = keras.optimizers.schedules.CosineDecay(rate, max(1, last - first))
        model.compile(keras.optimizers.Adam(schedule), "sparse_categorical_crossentropy", jit_compile=False)
        for step in range(first, last):
            batch = sampler.batch(step, _BATCH)
            pairs = zip(batch.take(size=_SIZE), batch.rows.tolist(), strict=True)
            images = [views.make(image, largest[row], "source", row, 2 + step) for image, row in pairs]
            model.train_on_batch(np.stack(images), batch.labels)


if __name__ == "__main__":
    main()
