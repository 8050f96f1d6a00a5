"""Random changes and commands on a run of stand-in stages: no finished work is lost, and the export loads."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import Phase, settings, stateful
from hypothesis import strategies as st

from components.core.files import read_json
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Manifest

CHANGES = st.sampled_from(
    ["notes", "notes", "images", "images", "empty", "restore", "retrain/tensorboard", ".cache", "report"]
)
STAGES = st.sampled_from(["all", "all", "ingest", "ingest,derive", "tune,retrain", "export,report"])
FLAGS = st.sampled_from(
    [{}, {}, {"seed": 1}, {"retrain_learning_rate": 0.2}, {"genotype": "random"}, {"min_accuracy": 1}]
)
FAULTS = st.sampled_from(["", "", "", "search:SIGINT", "retrain:full", "export:SIGTERM"])


def test_any_history_keeps_finished_work_and_the_last_good_export(bench, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "fsync", lambda file: None)

    class User(stateful.RuleBasedStateMachine):
        @stateful.initialize()
        def finish_a_run(self):
            monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
            monkeypatch.setenv("FAKE_LOG", str(Path("log").absolute()))
            self.folder, self.kept, self.trained = RunFolder(bench.folder), set(), set()
            self.export = self.exported_from = None
            self.change("restore", "a")
            self.change("restore", "b")
            self.command("all", {}, "")

        @stateful.rule(change=CHANGES, data=st.sampled_from("ab"), stage=STAGES, flags=FLAGS, fault=FAULTS)
        def change_something_and_run(self, change, data, stage, flags, fault):
            self.change(change, data)
            self.command(stage, flags, fault)

        def change(self, change, data):
            """A data file's first line stands for its images."""
            old = Path(data).read_text() if Path(data).exists() else ""
            new = {"notes": f"{old}\nnotes", "images": f"more {old}", "empty": "", "restore": data}
            if change in new:
                Path(data).write_text(new[change])
            else:
                shutil.rmtree(self.folder.path / change, ignore_errors=True)

        def command(self, stage, flags, fault):
            monkeypatch.setenv("FAKE_FAULT", fault)
            outcome = bench.named(stage, *bench.data, *(f"--{flag}={value}" for flag, value in flags.items()))
            if stage == "all" and not fault and flags.get("min_accuracy") != 1:
                assert outcome.status == (0 if all(self.images()) else 2), outcome.err
            if {"retrain", "retrain-resumed"} & set(outcome.ran) and fault != "retrain:full":
                # The weight follows from the options, the cell and the images alone.
                weight = read_json(self.folder.path / "retrain/summary.json")["model"]["weight"]
                assert weight not in self.trained, "the same model was trained twice"
                self.trained.add(weight)
            if outcome.status == 0 and stage in ("all", "export,report"):
                assert not self.folder.outdated("export")
                self.export = Manifest.read(self.folder.path / "export")
                self.exported_from = self.stored_images()

        def images(self):
            return [Path(name).read_text().partition("\n")[0] for name in "ab"]

        def stored_images(self):
            return [
                np.load(path)[0].tolist() for path in sorted(self.folder.path.glob("ingest/*/images.npy"))
            ]

        @stateful.invariant()
        def no_training_is_lost(self):
            copies = (copy for name in ("search", "retrain", "export") for copy in self.folder.results(name))
            sound = {c.name for c in copies if c.finished_at and not c.damage()}
            assert self.kept <= sound
            self.kept = sound

        @stateful.invariant()
        def the_last_good_export_loads(self):
            export = self.folder.in_place("export")
            assert (export.manifest, export.damage()) == (self.export, [])
            assert export.manifest.recipe.options["min_accuracy"] != 1
            with np.load(export.path / "reference.npz") as reference:
                assert 0 < reference["probabilities"][0] < 1
            if self.stored_images() != self.exported_from:
                assert self.folder.outdated("export")

    quick = settings(
        max_examples=20,
        stateful_step_count=8,
        phases=[Phase.generate],
        deadline=None,
        derandomize=True,
        database=None,
    )
    stateful.run_state_machine_as_test(User, settings=quick)
