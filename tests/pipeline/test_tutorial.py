"""Runs the tutorial's commands as they are written, on generated pictures and tiny pretrained networks."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from components.core.files import read_json
from tests.models.pretrained import write_resnet, write_transformer
from tests.pipeline.photographs import write_photographs
from tests.pipeline.real import ROOT, fill_in

PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")


@pytest.mark.slow
def test_the_week(tmp_path):
    write_photographs(tmp_path, count=300)
    (tmp_path / "source").rename(tmp_path / "catalog")
    field, later = (tmp_path / "target").rename(tmp_path / "field"), tmp_path / "week2"
    later.mkdir()
    for path in sorted(field.iterdir())[::10]:
        shutil.move(path, later)
    small = (
        " --max_minutes=10 --preset=smoke"
        " --image_size=56"
        f" --pretrained={write_transformer(tmp_path / 'a')} --pretrained_stem={write_resnet(tmp_path / 'b')}"
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT), "PATH": path}, "text": True}
    outputs = []
    for kind, block in re.findall(r"```(sh|python)\n(.*?)```", PAGE, re.DOTALL):
        block = block.strip() + small * ("--source=" in block)
        command = ["bash", "-ec", block] if kind == "sh" else [sys.executable, "-c", block]
        done = subprocess.run(command, capture_output=True, check=False, **place)
        assert done.returncode == 0, done.stderr
        outputs.append(done.stdout)
        if "pipeline.label" in block:
            fill_in(tmp_path / "picks.csv")
    assert all(outputs)
    assert "No worse than version 2" in "".join(outputs)
    assert read_json(tmp_path / "runs/field/versions/3/ingest/summary.json")["target"]["new"] == 30
