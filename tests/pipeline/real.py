"""Real runs, as small as they can be."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.engine.results import COMPARED, first_difference
from tests.components.domains import stripes

ROOT = Path(__file__).parents[2]
TINY = [
    "--preset=smoke",
    "--image_size=8",
    "--search_cells=2",
    "--search_reductions=1",
    "--search_nodes=1",
    "--search_operations=skip_connect,dil_conv_3x3",
    "--search_batch_size=8",
    "--search_steps=30",
    "--retrain_cells=2",
    "--retrain_reductions=1",
    "--retrain_batch_size=8",
    "--retrain_steps=120",
]

# Dies without warning in the middle of the process's n-th checkpoint.
KILLED_IN_A_SAVE = """
import itertools, os, signal, sys
import numpy as np
from pipeline import run

saves, savez = itertools.count(1), np.savez
def dying_savez(file, *arrays, **named):
    if "history" in named and next(saves) == int(os.environ["FATAL_SAVE"]):
        file.write(b"PK half a checkpoint")
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    savez(file, *arrays, **named)
np.savez = dying_savez
sys.exit(run.main())
"""


def write_domains(folder, shuffle_target_labels=False):
    """Writes two .npz files and returns the flags that name them."""
    folder.mkdir(exist_ok=True)
    for seed, name in enumerate(("source", "target")):
        images, labels = stripes(150, seed)
        if name == "target" and shuffle_target_labels:
            labels = np.random.default_rng(0).permutation(labels)
        np.savez(folder / f"{name}.npz", x_train=images.astype(np.uint8), y_train=labels)
    return [f"--{name}={folder / name}.npz" for name in ("source", "target")]


class FlatRun:
    """The target's file names begin with their classes."""

    FLAGS = (*TINY, "--genotype=random", "--retrain_channels=8", "--threads=1")

    def __init__(self, folder):
        self.workdir, self.source, self.target = folder / "run", folder / "source", folder / "target"
        self.write(self.source, 150, seed=0, pattern="{}/{}.png")
        self.write(self.target, 150, seed=1)
        data = [f"--source={self.source}", f"--target={self.target}"]
        self.output = finish(start(*self.FLAGS, *data, f"--workdir={self.workdir}"))

    @staticmethod
    def write(folder, count, seed, pattern="{}-{}.png"):
        for index, (image, label) in enumerate(zip(*stripes(count, seed), strict=True)):
            path = folder / pattern.format(("across", "down")[label], index)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.astype(np.uint8)).save(path)

    def copy(self, folder):
        return shutil.copytree(self.workdir, folder / "run")


def read_table(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def fill_in(file, label=lambda path: Path(path).name.partition("-")[0]):
    rows = [row | {"label": label(row["path"])} for row in read_table(file)]
    with file.open("w", newline="") as text:
        csv.writer(text).writerows([rows[0], *(row.values() for row in rows)])
    return file


def start(*flags, module="pipeline.run", code=None, **variables):
    """Starts a command in a process of its own, with all of its output on `stdout`."""
    command = [sys.executable, *(["-c", code] if code else ["-m", module]), *map(str, flags)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | variables, **streams)


def finish(process, status=0):
    try:
        output = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def differences(one, other, stages=COMPARED):
    stages = [name for name in stages if (one / name).exists() or (other / name).exists()]
    return {name: found for name in stages if (found := first_difference(name, one / name, other / name))}
