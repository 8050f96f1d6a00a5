"""Stand-ins for the stages: their own declarations and records, with arithmetic in place of training.

As a module it takes the place of `pipeline.run` in child processes. FAKE_LOG names a file that gets a
line for each stage that runs, and FAKE_FAULT (`stage:action[:method]`) makes a stage misbehave.
"""

import errno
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
from components.core.files import file_digest, plain, read_json, write_json, write_text
from components.core.records import (
    Architecture,
    Card,
    Choice,
    DomainSummary,
    Ingested,
    Judged,
    Metrics,
    Picks,
    Row,
    Score,
    Searched,
    Summary,
    Trained,
    Tuned,
)
from components.core.shared_options import BudgetOptions, SeedOptions
from components.core.stage import Stage
from components.data.store import DOMAINS
from components.derive import DeriveOptions
from components.ingest import IngestOptions
from components.quality.options import RequirementOptions
from components.training.options import RetrainOptions
from components.training.search_options import SearchOptions, resolved_method
from pipeline import run
from pipeline.engine import child, devices, stages

TEST_IMAGES = 400
CLASSES = ["a", "b"]


def number(*parts):
    return zlib.crc32(repr(parts).encode())


def digests(settings, cache, stored):
    found = {}
    for domain, spec in settings[IngestOptions].data().items():
        if not spec.startswith("builtin:") and not Path(spec).is_file():
            raise InputError(f"--{domain}: {spec} does not exist.")
        images_in(spec)
        found[domain] = spec if spec.startswith("builtin:") else file_digest(Path(spec))
    return found


def images_in(spec):
    """A data file's first line stands for its images, and the others for side files."""
    images = spec if spec.startswith("builtin:") else Path(spec).read_text().partition("\n")[0]
    if not images:
        raise InputError(f"{spec} holds no images.")
    return images


def ingest(context):
    options, domains = context.settings[IngestOptions], []
    for domain in DOMAINS:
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
        domains.append(DomainSummary(CLASSES, domain, found=number(context.outside[domain])))
    steps = options.preprocessing(options.image_size or 16).to_dict()
    return Ingested(CLASSES, steps, *domains, picks=Picks("small", False, False, 0.25))


def search(context):
    options, seed = context.settings[SearchOptions], context.settings[SeedOptions].seed
    Architecture([options.method], [[seed]], [[options.epochs]]).write(context.folder)
    points = np.random.default_rng(seed).normal(size=(40, 2)).tolist()
    write_json(
        context.folder / "latent.json", {x: {"rows": list(range(40)), "points": points} for x in DOMAINS}
    )
    return Searched(
        method=resolved_method(options.method, context.data),
        seconds=9 + time.time() % 1,
        distance={"before": 1.9, "after": 1.8 if options.method == "source" else 0.5},
        warnings=["It barely moved."],
    )


def derive(context):
    seed, name = context.settings[SeedOptions].seed, context.settings[DeriveOptions].genotype
    name = name or Architecture.read(context.inputs["search"]).operations[0]
    write_json(context.folder / "genotype.json", {"normal": [seed, name], "reduce": []})


def tune(context):
    limited = context.settings[BudgetOptions].max_latency_ms
    widest = context.settings[RetrainOptions].channels if context.settings.given else 16
    model = {"channels": context.clocked("size.json", time.time_ns) if limited else widest}
    row = Row("1", "a network", model, None, 1234, 1234, 0.5, 5000, 0.9, 0.1)
    Choice(model, {}, "1", [row] * 6).write(context.folder)
    return Tuned(Judged("accuracy", 100), seconds=20)


def retrain(context):
    import h5py

    options, cell = context.settings[RetrainOptions], read_json(context.inputs["derive"] / "genotype.json")
    pixels = [context.data.everything(domain).images[0].tolist() for domain in DOMAINS]
    weight = number(options, cell, pixels, context.provenance["environment"]["threads"])
    (context.folder / "tensorboard").mkdir(exist_ok=True)
    write_text(context.folder / "tensorboard/events", "curves")
    with h5py.File(weights := io.BytesIO(), "w") as file:
        file["layers/dense/vars/0"] = np.full(3, weight)
    with zipfile.ZipFile(context.folder / "model.keras", "w") as archive:
        archive.writestr("model.weights.h5", weights.getvalue())
        archive.writestr("metadata.json", str(time.time()))
    skill = 0.5 if options.adaptation == "none" else 0.99 if cell["normal"][1] == "darts_v2" else 0.85
    return Trained(CLASSES, {"weight": weight, "skill": skill}, "a network", "both", options.adaptation, 1)


def evaluate(context):
    model = Trained.read(context.inputs["retrain"]).model
    right = np.random.default_rng(model["weight"]).permutation(TEST_IMAGES) < model["skill"] * TEST_IMAGES
    score = Score(right.mean(), (0.25, 0.995), TEST_IMAGES)
    target = score if context.data.scoring_subset("target", "test").labeled else Score(None, None, 0)
    Metrics(1234, 1234, CLASSES, score, target, {}).write(context.folder)
    (context.folder / "predictions").mkdir(exist_ok=True)
    np.save(context.folder / "predictions/target_test.npy", np.eye(2)[(np.arange(TEST_IMAGES) + ~right) % 2])


def export(context):
    score = Metrics.read(context.inputs["evaluate"]).source
    if score.accuracy < (context.settings[RequirementOptions].min_accuracy or 0):
        raise GateError("The accuracy is below the floor.")
    write_text(context.folder / "model.onnx", "x" * 5000)
    write_text(context.folder / "labels.txt", "a\nb\n")
    card(CLASSES, plain(score), read_json(context.inputs["derive"] / "genotype.json")).write(context.folder)
    np.savez(context.folder / "reference.npz", probabilities=[score.accuracy])


def card(classes, test=None, genotype=None):
    return Card(
        **{x: {} for x in ("input", "output", "preprocessing", "parity", "limits", "int8", "provenance")},
        **dict.fromkeys(("parameters", "multiply_adds", "bytes"), 5000),
        classes=classes,
        domain="target",
        test=test or {},
        latency={"median_ms": 0.5, "threads": 1, "cpu": "fake"},
        genotype=genotype,
    )


def report(context):
    write_text(context.folder / "index.html", context.provenance["command"])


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
        (globals()[self.name](context) or Summary()).write(context.folder)
        checkpoint.unlink()


OWN = {"ingest": {"outside": digests}, "tune": {"check": lambda context: None}}
STAGES = {name: FakeStage(**vars(stages.get(name)) | OWN.get(name, {})) for name in stages.NAMES}


def install(monkeypatch):
    monkeypatch.setattr(stages, "get", lambda name: STAGES[name])
    monkeypatch.setattr(devices, "start", lambda options: None)
    monkeypatch.setattr(child, "MODULE", "tests.pipeline.fakes")


if __name__ == "__main__":
    stages.get, devices.start = STAGES.__getitem__, lambda options: None
    sys.exit(run.main())
