"""Random rounds on a real, tiny run: every label stays on its picture, and the export always loads."""

import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, settings, stateful
from hypothesis import strategies as st
from PIL import Image

import adaptnas
from components.core.files import file_digest
from components.data.store import Dataset, stored_pixels
from pipeline import label, run, versions
from pipeline.engine import folder as run_folder
from pipeline.engine import versions as history
from pipeline.engine.folder import RunFolder
from tests.pipeline.real import FlatRun, fill_in, read_table

pytestmark = pytest.mark.slow

CHANGES = st.lists(st.sampled_from(["add", "rename", "replace", "remove"]), max_size=2)


def pixels_of(file):
    return np.asarray(Image.open(file)).tobytes()


def kind_of(file):
    image = np.asarray(Image.open(file), float)
    return (
        "across" if np.abs(np.diff(image, axis=0)).mean() > np.abs(np.diff(image, axis=1)).mean() else "down"
    )


@contextlib.contextmanager
def killed_at(fatal, workdir):
    """Before the run's n-th rename. An export must be there before each."""
    count, rename, exchange = itertools.count(1), Path.rename, run_folder.exchange

    def step(move):
        def moving(*paths):
            assert (workdir / "export/model.onnx").is_file()
            if next(count) == fatal:
                raise KeyboardInterrupt
            return move(*paths)

        return moving

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "rename", step(rename))
        patch.setattr(run_folder, "exchange", step(exchange))
        yield


def test_any_rounds_keep_every_label_on_its_picture(flat_run, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    done = set()

    class User(stateful.RuleBasedStateMachine):
        @stateful.initialize()
        def take_a_finished_run(self):
            self.root, self.labels, self.seeds = Path(tempfile.mkdtemp(dir=tmp_path)), {}, itertools.count(10)
            self.workdir, self.target = (
                flat_run.copy(self.root),
                shutil.copytree(flat_run.target, self.root / "target"),
            )
            self.originals = {pixels_of(file): kind_of(file) for file in self.target.iterdir()}
            self.models = {}
            self.label_and_update(["rename"], 5)

        @stateful.rule(fatal=st.integers(0, 22))
        def label_a_week_that_then_goes_and_go_back(self, fatal):
            """So only a version that is not in use holds those pictures."""
            FlatRun.write(week := self.target / f"week{(seed := next(self.seeds))}", 4, seed)
            self.originals |= (new := {pixels_of(file): kind_of(file) for file in week.iterdir()})
            self.labels |= new
            rows = "".join(f"{file},{kind_of(file)},test\n" for file in week.iterdir())
            (table := self.root / f"{seed}.csv").write_text(f"path,label,purpose\n{rows}")
            self.update(table, fatal)
            shutil.rmtree(week)
            self.restore(0, frees=True)
            self.label_and_update([], 0)
            done.add("gone")

        @stateful.rule(changes=CHANGES, fatal=st.integers(0, 22))
        def label_and_update(self, changes, fatal):
            """The files change between the picking and the update."""
            table, data = self.root / f"{next(self.seeds)}.csv", Dataset(self.workdir / "ingest")
            assert label.main([f"--workdir={self.workdir}", f"--output={table}", "--count=4"]) == 0
            shown = dict(
                zip(data.paths("target"), map(bytes, stored_pixels(self.workdir, "target")), strict=True)
            )
            fill_in(table, lambda path: self.originals[shown[path]])
            self.labels |= {shown[row["path"]]: row["label"] for row in read_table(table)}
            for change in changes:
                self.change(change)
            self.update(table, fatal)
            done.update(changes)

        def update(self, table, fatal):
            command = [
                f"--workdir={self.workdir}",
                f"--target={self.target}",
                f"--target_labels_from={table}",
            ]
            command += ["--update_share=0.02", "--accept_worse"]
            with killed_at(fatal, self.workdir):
                status = run.main(command)
            self.the_export_loads()
            assert not status or run.main(command) == 0
            assert RunFolder(self.workdir).saved().parent, "it was an update, not a new run"
            data, labels = (
                Dataset(self.workdir / "ingest"),
                np.load(self.workdir / "ingest/target/labels.npy"),
            )
            pairs = zip(stored_pixels(self.workdir, "target"), labels, strict=True)
            assert {bytes(x): data.classes[y] for x, y in pairs if y >= 0} == self.labels
            done.update(["kill"] * status)

        def change(self, change):
            files = sorted(self.target.rglob("*.png"))
            if change == "rename":  # each file gets the name of the next
                contents = [file.read_bytes() for file in files]
                for file, content in zip(files, contents[-1:] + contents[:-1], strict=True):
                    file.write_bytes(content)
            elif change == "remove":
                for file in files[::3]:
                    file.unlink()
            else:
                seed = next(self.seeds)
                FlatRun.write(self.target / (f"week{seed}" if change == "add" else ""), 40, seed)
                self.originals |= {pixels_of(file): kind_of(file) for file in self.target.rglob("*.png")}

        @stateful.rule(place=st.integers(0, 9), frees=st.booleans())
        def restore(self, place, frees):
            numbers = list(history.of(RunFolder(self.workdir)))
            flags = [f"--restore={numbers[place % len(numbers)]}", *["--keep=1"] * frees]
            with killed_at(0, self.workdir):
                assert versions.main([f"--workdir={self.workdir}", *flags]) == 0
            if frees:
                self.models = {
                    x: y for x, y in self.models.items() if x in (numbers[place % len(numbers)], numbers[-1])
                }
            done.add("restore")

        @stateful.invariant()
        def no_kept_version_is_lost(self):
            found = history.of(RunFolder(self.workdir))
            for version in found.values():
                version.require_intact()
            models = {
                number: file_digest(x.stages["export"].path / "model.onnx") for number, x in found.items()
            }
            assert self.models.items() <= models.items()
            self.models = models

        @stateful.invariant()
        def the_export_loads(self):
            assert adaptnas.load(self.workdir).classes == ["across", "down"]

    seeded = settings(
        max_examples=2,
        stateful_step_count=7,
        phases=[Phase.generate],
        deadline=None,
        derandomize=True,
        database=None,
    )
    stateful.run_state_machine_as_test(User, settings=seeded)
    assert {"rename", "restore", "kill", "gone"} <= done
