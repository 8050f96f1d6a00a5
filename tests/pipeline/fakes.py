"""Stand-ins for the stages: the same names and files, with arithmetic in place of training.

As a module it takes the place of `pipeline.run` in child processes. FAKE_LOG names a file that gets a
line for each stage that runs, and FAKE_FAULT (`stage:action[:method]`) makes a stage misbehave.
"""

import dataclasses
import errno
import importlib
import io
import os
import signal
import sys
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np

from components.core.errors import GateError, InputError
from components.core.files import file_digest, read_json, write_json, write_text
from components.core.options import Options, option
from components.core.shared_options import BudgetOptions, SeedOptions, TimeOptions
from components.core.speed import Speed
from components.core.stage import Forecast, Stage
from pipeline import run
from pipeline.engine import child, migrate, stages
from pipeline.presets import PRESETS

TEST_IMAGES = 400


@dataclasses.dataclass(frozen=True)
class DataOptions(Options):
    source: str | None = option(None, "Source.", path=True, hashed=False)
    target: str | None = option(None, "Target.", path=True, hashed=False)
    target_labels: str = option("all", "Labels.")
    image_size: int = option(16, "Side.", low=1)


@dataclasses.dataclass(frozen=True)
class GuideOptions(Options):
    guide: int = option(0, "Steers the search, and bounds what is tuned.")


@dataclasses.dataclass(frozen=True)
class SearchOptions(Options):
    prefix = "search_"
    method: str = option("auto", "Method.")
    epochs: int = option(1, "Epochs.", low=1)
    steps: int | None = option(None, "Steps.", low=1)
    max_steps: int | None = option(None, "Most steps.", low=1)


@dataclasses.dataclass(frozen=True)
class DeriveOptions(Options):
    genotype: str | None = option(None, "Cell.", path=True)
    derive_rivals: int | None = option(None, "Rivals.")


@dataclasses.dataclass(frozen=True)
class TuneOptions(Options):
    prefix = "tune_"
    race: bool = option(True, "Race.")
    latency_ms: float | None = option(None, "Aim.")
    width: int = option(8, "The most channels, if given.")


@dataclasses.dataclass(frozen=True)
class RetrainOptions(Options):
    prefix = "retrain_"
    rate: float = option(0.1, "Rate.", low=0)
    on: str = option("auto", "Domains.")
    adaptation: str = option("auto", "Adaptation.")
    cutout: bool = option(True, "Cutout.")


@dataclasses.dataclass(frozen=True)
class ExportOptions(Options):
    min_accuracy: float | None = option(None, "Floor.", low=0, high=1)


def number(*parts):
    return zlib.crc32(repr(parts).encode())


def digests(settings, cache):
    found = {}
    for domain in ("source", "target"):
        spec = getattr(settings[DataOptions], domain)
        if not spec.startswith("builtin:") and not Path(spec).is_file():
            raise InputError(f"--{domain}: {spec} does not exist.")
        found[domain] = spec if spec.startswith("builtin:") else file_digest(Path(spec))
    return found


def images_in(spec):
    """A data file's first line stands for its images, and the others for side files."""
    images = spec if spec.startswith("builtin:") else Path(spec).read_text().partition("\n")[0]
    if not images:
        raise InputError(f"{spec} holds no images.")
    return images


def try_data(settings, scratch):
    for domain in ("source", "target"):
        images_in(getattr(settings[DataOptions], domain))


def ingest(context):
    options, summary = context.settings[DataOptions], {"classes": ["a", "b"]}
    for domain, digest in digests(context.settings, None).items():
        folder = context.folder / domain
        folder.mkdir(exist_ok=True)
        labels = np.arange(3 * TEST_IMAGES) % 2
        hidden = domain == "target" and options.target_labels == "none"
        pixels = np.random.default_rng(number(images_in(getattr(options, domain)))).integers(256, size=3)
        np.save(folder / "images.npy", np.full((len(labels), 1, 1, 3), pixels, np.uint8))
        np.save(folder / "splits.npy", np.arange(len(labels)) // TEST_IMAGES)
        if domain == "target" and Path(options.target).name == "unlabeled":
            labels[:] = -1
        np.save(folder / "labels.npy", np.full_like(labels, -1) if hidden else labels)
        np.save(folder / "scoring_labels.npy", labels)
        summary[domain] = {"classes": ["a", "b"], "name": domain, "files": digest}
    return {**summary, "preprocessing": {"size": options.image_size}}


def check_search(settings, data):
    if settings[SearchOptions].method == "impossible":
        raise InputError("That method is impossible.")
    if data and settings[SearchOptions].method == "target" and not data.subset("target", "train").labeled:
        raise InputError("A search on the target needs labels.")
    if data is not None and data.image_size < 4:
        raise InputError("The images are too small.")


def search(context):
    options, seed = context.settings[SearchOptions], context.settings[SeedOptions].seed
    reduce = options.epochs + context.settings[GuideOptions].guide
    write_json(context.folder / "architecture.json", {"normal": [seed, options.method], "reduce": reduce})
    points = np.random.default_rng(seed).normal(size=(40, 2)).tolist()
    latent = {domain: {"rows": list(range(40)), "points": points} for domain in ("source", "target")}
    write_json(context.folder / "latent.json", latent)
    distance = {"before": 1.9, "after": 1.8 if options.method == "source" else 0.5}
    auto = "adaptnas_c" if context.data.subset("target", "train").labeled else "adaptnas_s"
    return {
        "method": auto if options.method == "auto" else options.method,
        "seconds": 9 + time.time() % 1,
        "distance": distance,
        "warnings": ["It barely moved."],
    }


def derive(context):
    given, seed = context.settings[DeriveOptions].genotype, context.settings[SeedOptions].seed
    cell = [seed, given] if given else read_json(context.inputs["search"] / "architecture.json")["normal"]
    write_json(context.folder / "genotype.json", {"normal": cell, "reduce": []})


def tune(context):
    budget = context.settings[BudgetOptions].max_latency_ms
    widest = context.settings[TuneOptions].width if context.settings.given else 16
    row = {"id": "1", "title": "a network", "origin": None, "median_ms": 0.5, "bytes": 5000, "score": 0.9}
    channels = context.clocked("size.json", time.time_ns) if budget else widest
    write_json(
        context.folder / "choice.json",
        {"retrain_channels": channels, "model": channels, "options": {}, "id": "1", "frontier": [row] * 6},
    )
    return {"seconds": 20, "judge": {"name": "accuracy", "images": 100}}


def retrain(context):
    import h5py

    options, cell = context.settings[RetrainOptions], read_json(context.inputs["derive"] / "genotype.json")
    pixels = [context.data.everything(domain).images[0].tolist() for domain in ("source", "target")]
    weight = number(options, cell, pixels, context.provenance["environment"]["threads"])
    (context.folder / "tensorboard").mkdir(exist_ok=True)
    write_text(context.folder / "tensorboard/events", "curves")
    with h5py.File(weights := io.BytesIO(), "w") as file:
        file["layers/dense/vars/0"] = np.full(3, weight)
    with zipfile.ZipFile(context.folder / "model.keras", "w") as archive:
        archive.writestr("model.weights.h5", weights.getvalue())
        archive.writestr("metadata.json", str(time.time()))
    skill = 0.5 if options.adaptation == "none" else 0.99 if cell["normal"][1] == "darts_v2" else 0.85
    return {"classes": ["a", "b"], "weight": weight, "skill": skill}


def evaluate(context):
    trained = read_json(context.inputs["retrain"] / "summary.json")
    right = np.random.default_rng(trained["weight"]).permutation(TEST_IMAGES) < trained["skill"] * TEST_IMAGES
    score = {"accuracy": right.mean(), "interval": [0.25, 0.995], "count": TEST_IMAGES}
    unknown = {"accuracy": None, "interval": None, "count": 0}
    labeled = Path(context.provenance["options"]["target"]).name != "unlabeled"
    metrics = {"parameters": 1234, "source": score, "target": score if labeled else unknown}
    write_json(context.folder / "metrics.json", metrics)
    np.save(context.folder / "right.npy", right)


def export(context):
    accuracy = read_json(context.inputs["evaluate"] / "metrics.json")["source"]["accuracy"]
    if accuracy < (context.settings[ExportOptions].min_accuracy or 0):
        raise GateError("The accuracy is below the floor.")
    write_text(context.folder / "model.onnx", "x" * 5000)
    write_text(context.folder / "labels.txt", "a\nb\n")
    latency, cell = (
        {"median_ms": 0.5, "threads": 1, "cpu": "fake"},
        context.inputs["derive"] / "genotype.json",
    )
    write_json(context.folder / "model.json", {"latency": latency, "genotype": read_json(cell)})
    np.savez(context.folder / "reference.npz", probabilities=[accuracy])


def report(context):
    write_text(context.folder / "index.html", context.provenance["command"])


class FakeClassifier:
    """Gives, batch by batch, the answers that the fake evaluation scored."""

    image_shape = (16, 16, 3)

    def __init__(self, path):
        right = np.load(path.parents[1] / "evaluate/right.npy")
        self.answers = iter((np.arange(TEST_IMAGES) + ~right) % 2)

    def decide(self, images):
        return None, np.array([next(self.answers) for _ in images])


def misbehave(name, context):
    stage, action, method = [*os.environ.get("FAKE_FAULT", "").split(":"), "", ""][:3]
    if stage != name or (method and context.provenance["options"]["search_method"] != method):
        return
    if action == "full":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if action == "bug":
        raise ZeroDivisionError
    if action != "hang":
        signal.raise_signal(getattr(signal, action))
    time.sleep(60)


def log(line):
    if "FAKE_LOG" in os.environ:
        with Path(os.environ["FAKE_LOG"]).open("a") as file:
            file.write(line + "\n")


class FakeStage(Stage):
    def run(self, context):
        if not context.chief:
            log(f"{self.name}-joined")
            return
        checkpoint = context.folder / "checkpoint"
        resumed = checkpoint.exists()
        checkpoint.touch()
        log(self.name + "-resumed" * resumed)
        misbehave(self.name, context)
        write_json(context.folder / "summary.json", globals()[self.name](context) or {})
        checkpoint.unlink()

    def rehearsal(self, context):
        return None


def like_the_real(stage):
    """It reads what the real stage does, and has the same place in the folder."""
    real = importlib.import_module(f"components.{stage.name}").STAGE
    kept = {name: getattr(real, name) for name in ("reads_only", "spare", "stays")}
    forecast = (
        (lambda context, speed: Forecast(30.0 * context.data.image_size, 20)) if stage.distributed else None
    )
    return dataclasses.replace(stage, tensorflow=False, forecast=forecast, **kept)


STAGES = {
    stage.name: like_the_real(stage)
    for stage in (
        FakeStage("ingest", (DataOptions,), outside_inputs=digests, try_outside=try_data),
        FakeStage("teach", (), ("ingest",)),  # always left out, as there is no --pretrained
        FakeStage(
            "search",
            (SearchOptions, SeedOptions, GuideOptions, TimeOptions),
            ("ingest",),
            guided_by=("guide",),
            check=check_search,
            distributed=True,
        ),
        FakeStage("derive", (DeriveOptions, SeedOptions), ("search",)),
        FakeStage(
            "tune", (TuneOptions, BudgetOptions, GuideOptions), ("ingest", "derive"), limits=("tune_width",)
        ),
        FakeStage("retrain", (RetrainOptions, SeedOptions), ("ingest", "derive", "tune"), distributed=True),
        FakeStage("evaluate", (), ("ingest", "retrain")),
        FakeStage("export", (ExportOptions, BudgetOptions), ("ingest", "derive", "retrain", "evaluate")),
        FakeStage("report", (), stages.NAMES[:-1]),
    )
}
BUILT_IN = {"source": "builtin:one", "target": "builtin:two"}
FAKE_PRESETS = {
    "demo": {**BUILT_IN, "search_steps": 50},
    "smoke": {**BUILT_IN, "search_steps": 2, "image_size": 8},
    "quick": {"search_epochs": 3, "search_max_steps": 70},
}


def install(monkeypatch):
    monkeypatch.setattr(migrate, "REWRITES", {})  # they are for the real stages' files
    monkeypatch.setattr(Speed, "measure", lambda threads: Speed())
    monkeypatch.setattr(stages, "get", lambda name: STAGES[name])
    monkeypatch.setattr(child, "MODULE", "tests.pipeline.fakes")
    for name, values in FAKE_PRESETS.items():
        monkeypatch.setitem(PRESETS, name, values)


if __name__ == "__main__":
    stages.get = STAGES.__getitem__
    PRESETS.update(FAKE_PRESETS)
    sys.exit(run.main())
