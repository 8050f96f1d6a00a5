"""Whole runs on pretrained stems. One is shared, and the others are compared with it."""

import shutil
import signal

import numpy as np
import pytest

from components.core.files import read_json
from components.data.store import Dataset
from pipeline import predict, run
from tests.models.pretrained import write_resnet, write_transformer
from tests.pipeline.photographs import accuracy, write_photographs
from tests.pipeline.real import KILLED_IN_A_SAVE, differences, finish, start

pytestmark = pytest.mark.slow

SHORT = [
    "--preset=smoke",
    "--image_size=56",
    "--search_cells=2",
    "--search_nodes=1",
    "--search_operations=skip_connect,dil_conv_3x3",
    "--retrain_cells=1",
    "--retrain_channels=8",
]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    networks = [
        f"--pretrained={write_transformer(folder / 'a')}",
        f"--pretrained_stem={write_resnet(folder / 'b')}",
    ]
    flags = [*SHORT, *write_photographs(folder), *networks]
    return (
        folder / "run",
        flags,
        finish(start(*flags, f"--workdir={folder / 'run'}", "--export_int8", "--export_tflite")),
    )


def predicted(model, target, capsys):
    capsys.readouterr()
    assert predict.main([f"--model={model}", str(target)]) == 0
    return accuracy(capsys.readouterr().out)


def test_a_flat_folder_ends_in_a_model_that_names_what_it_stands_on(whole, capsys):
    workdir, _, output = whole
    for file in ("model.onnx", "model.int8.onnx"):
        assert predicted(workdir / "export" / file, workdir.parent / "target", capsys) > 0.9
    used = read_json(workdir / "export/model.json")["pretrained"]
    assert (used["teacher"]["license"], used["stem"]["size"]) == ("apache-2.0", 56)
    assert "Same answer as the teacher" in output
    assert not (workdir / ".cache/maps").exists()
    page = (workdir / "report/index.html").read_text()
    assert all(
        text in page for text in ("Agreement with the teacher, against latency", "their place", "apache-2.0")
    )


def test_the_race_keeps_to_the_given_sizes_and_the_search_stood_on_the_stem(whole):
    choices = [each["choice"] for each in read_json(whole[0] / "tune/summary.json")["race"]["contestants"]]
    assert {(each["retrain_cells"], each.get("retrain_channels")) for each in choices} == {(0, None), (1, 8)}
    assert read_json(whole[0] / "search/summary.json")["stem"].endswith("first 3 of 4 stages, at 56 px")


def test_it_reproduces(whole):
    assert "teach, search, derive, tune" in finish(
        start(f"--workdir={whole[0]}", module="pipeline.reproduce")
    )


def test_cells_resume_to_the_same_bits_without_a_cache_and_train_on_two_devices(whole, tmp_path, capsys):
    choice = tmp_path / "choice.json"
    choice.write_text(
        '{"stem": {"network": "pretrained_stem", "cut": 2, "size": 56, "pooled": false}, "retrain_cells": 2}'
    )
    folders = [shutil.copytree(whole[0], tmp_path / name) for name in ("straight", "killed", "two")]
    straight, killed, two = (
        [
            f"--workdir={each}",
            "--stage=tune,retrain,evaluate,export",
            f"--tune_size_from={choice}",
            "--seed=0",
        ]
        for each in folders
    )
    for each in folders:
        shutil.rmtree(each / "tune")
    two += ["--retrain_cells=3", "--retrain_reductions=1,2"]  # one more than the choice has
    finish(start(*straight))
    finish(start(*killed, "--checkpoint_seconds=0", code=KILLED_IN_A_SAVE, FATAL_SAVE="20"), -signal.SIGKILL)
    shutil.rmtree(folders[1] / ".cache")
    assert "resuming after step 19" in finish(start(*killed, "--map_cache_gb=0"))
    assert differences(*folders[:2]) == {}
    finish(start(*two, "--cpu_replicas=2"))
    assert read_json(folders[2] / "export/model.json")["pretrained"]["cells"] == 2
    assert predicted(folders[2], whole[0].parent / "target", capsys) > 0.9


def test_a_budget_below_every_stem_learns_from_scratch_and_says_so(whole, tmp_path, capsys):
    shutil.copytree(whole[0], tmp_path / "run")
    assert run.main([f"--workdir={tmp_path / 'run'}", "--stage=tune,retrain", "--max_parameters=900"]) == 0
    assert "No pretrained stem fits the budget" in capsys.readouterr().out
    assert read_json(tmp_path / "run/retrain/summary.json")["adaptation"] == "distillation"


def test_a_dry_run_foresees_every_stage_and_writes_nothing(whole, tmp_path):
    output = finish(start(*whole[1], f"--workdir={tmp_path / 'run'}", "--dry_run"))
    assert all(text in output for text in ("120 images of", "a race of", "40 steps of"))
    assert not list(tmp_path.iterdir())


def test_a_comparison_teaches_once(whole, tmp_path):
    arms = ["--compare_arms=default,source_only", "--seeds=1", "--genotype=random", "--pretrained_stem=none"]
    labeled = f"--target={whole[0].parent / 'source'}", "--target_labels=none", "--max_parameters=13000"
    output = finish(start(*whole[1], *arms, *labeled, f"--workdir={tmp_path}", module="pipeline.compare"))
    assert "teach is reused from" in output
    assert np.all([arm["finished"] for arm in read_json(tmp_path / "comparison.json")["arms"].values()])


def test_a_released_command_that_does_not_name_teach_gets_the_real_teacher(tmp_path):
    flags = [*SHORT, *write_photographs(tmp_path, 30), f"--workdir={tmp_path / 'run'}"]
    finish(start(*flags, "--stage=ingest,search,derive"))
    assert (
        read_json(tmp_path / "run/teach/summary.json")["networks"]["pretrained"]["name"]
        == "facebook/dinov2-small"
    )
    assert read_json(tmp_path / "run/search/summary.json")["stem"].startswith("timm/resnet18.a1_in1k")


def test_an_image_that_leaves_training_in_an_update_loses_its_int8_embedding(whole, tmp_path, monkeypatch):
    def embeddings(folder):
        return np.load(folder / "teach/target_embeddings.npy")

    monkeypatch.setattr("components.data.teacher._FEWEST_FOR_INT8", 1)
    workdir, exact = tmp_path / "run", embeddings(whole[0])
    assert run.main([*whole[1], "--genotype=darts_v2", "--tune_race=false", f"--workdir={workdir}"]) == 0
    data, before = Dataset(workdir / "ingest"), embeddings(workdir)
    moved, stays = data.subset("target", "train").rows[:2]
    assert (before != exact)[[moved, stays]].any(1).all()
    path = data.paths("target")[moved]
    label = path.rpartition("/")[2].partition("-")[0]
    (tmp_path / "labels.csv").write_text(f"path,label,purpose\n{path},{label},validation\n")
    update = [f"--workdir={workdir}", f"--target_labels_from={tmp_path / 'labels.csv'}", "--accept_worse"]
    assert run.main([*update, "--teach_int8=false"]) == 2
    assert run.main(update) == 0
    np.testing.assert_array_equal(embeddings(workdir)[[moved, stays]], [exact[moved], before[stays]])
