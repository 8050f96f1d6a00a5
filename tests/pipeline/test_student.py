"""Whole runs on backbones. One is shared, and the others are compared with it."""

import dataclasses
import json
import shutil
import signal

import keras
import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import softmax

from components.core.files import read_json
from components.data.store import Dataset
from components.data.teacher import Teacher
from components.features.features import Features
from components.teach import tuning
from models.spec import genotype_of
from pipeline import predict, run, versions
from pipeline.engine.folder import RunFolder
from tests.components.domains import TINY_CELL
from tests.models.pretrained import write_mobilenet, write_resnet, write_siglip, write_transformer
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
        f"--pretrained_stem={write_resnet(folder / 'b', blocks=2)}",
    ]
    flags = [*SHORT, *write_photographs(folder, 120), *networks, "--derive_rivals=5"]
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
    assert (
        len(output.splitlines()) < 40 and output.count("--choose=ID") == 1 and "target: 120 images" in output
    )
    page = (workdir / "report/index.html").read_text()
    assert all(
        text in page
        for text in (
            "Agreement with the teacher, against latency",
            "sub-networks of b were scored",
            "apache-2.0",
        )
    )


def test_a_supernet_is_searched_and_its_sub_networks_meet_the_teacher_in_one_table(whole):
    choice, card = (read_json(whole[0] / name) for name in ("tune/choice.json", "export/model.json"))
    rows, derived = choice["frontier"], read_json(whole[0] / "derive/genotype.json")
    assert "discriminator_accuracy" in (whole[0] / "search/history.jsonl").read_text()
    assert 5 <= len(rows) <= 8 and len({row["id"] for row in rows}) == len(rows)
    assert [row["median_ms"] for row in rows] == sorted(row["median_ms"] for row in rows)
    assert {derived["backbone"], "pretrained"} == {row["model"]["backbone"] for row in rows}
    assert derived in [genotype_of(row["model"]) for row in rows]
    (row,) = (each for each in rows if each["id"] == choice["id"])
    assert card["genotype"] == genotype_of(row["model"]) and card["bytes"] <= row["bytes"]


def test_another_row_and_a_budget_need_no_new_search_and_keep_the_table(whole, tmp_path, capsys):
    workdir, rows = (
        shutil.copytree(whole[0], tmp_path / "run"),
        read_json(whole[0] / "tune/choice.json")["frontier"],
    )
    teacher = next(row for row in rows if row["model"]["backbone"] == "pretrained")
    plain = [f"--workdir={workdir}", "--export_int8=false", "--export_tflite=false"]
    assert run.main([*plain, f"--choose={teacher['id']}"]) == 0
    assert "search: running" not in capsys.readouterr().err
    assert read_json(workdir / "tune/choice.json")["frontier"] == rows
    assert read_json(workdir / "export/model.json")["genotype"] is None

    limit = sorted(row["bytes"] for row in rows)[2]
    assert run.main([*plain, "--choose=", f"--max_megabytes={limit / 1e6 + 1e-7}"]) == 0
    assert "search: running" not in capsys.readouterr().err
    assert read_json(workdir / "tune/choice.json")["frontier"] == [x for x in rows if x["bytes"] <= limit]
    assert (workdir / "export/model.onnx").stat().st_size <= limit
    assert run.main([*plain, f"--choose={max(rows, key=lambda row: row['bytes'])['id']}"]) == 2
    assert read_json(workdir / "run.json")["options"]["choose"] is None
    assert run.main([f"--workdir={tmp_path / 'nowhere'}", "--choose=1"]) == 2


def test_a_derived_sub_network_can_be_given_and_a_file_counts_on_a_finished_run(whole, tmp_path):
    workdir, file = shutil.copytree(whole[0], tmp_path / "run"), tmp_path / "genotype.json"
    genotype = {"backbone": "pretrained_stem", "size": 48, "cut": 3, "skipped": ["layer2.1"]}
    file.write_text(json.dumps(genotype))
    assert run.main([f"--workdir={workdir}", "--stage=derive,tune,retrain", f"--genotype={file}"]) == 0
    assert read_json(workdir / "retrain/genotype.json") == genotype
    for cut in (1, 2):
        choice = given(tmp_path, "pretrained", cut, cut)
        assert run.main([f"--workdir={workdir}", "--stage=tune", f"--tune_size_from={choice}"]) == 0
        assert read_json(workdir / "tune/choice.json")["model"]["cut"] == cut


def test_cells_that_are_asked_for_stand_on_the_named_backbone_within_the_given_sizes(whole, tmp_path):
    workdir = shutil.copytree(whole[0], tmp_path / "run")
    finish(start(*whole[1], f"--workdir={workdir}", "--cell_search=always"))
    search, model = (
        read_json(workdir / "search/summary.json"),
        read_json(workdir / "tune/choice.json")["model"],
    )
    assert search["steps"] == 10 and search["stem"].startswith("b at 56 px")
    assert (model["backbone"], model["cells"]["count"], model["cells"]["channels"]) == (
        "pretrained_stem",
        1,
        8,
    )
    assert read_json(workdir / "export/model.json")["genotype"] == model["cells"]["genotype"]


def test_the_features_are_cached_until_retraining_has_ended(whole, tmp_path):
    workdir, probe = shutil.copytree(whole[0], tmp_path / "run"), given(tmp_path, "pretrained_stem", 4, 4)
    flags = [f"--workdir={workdir}", f"--tune_size_from={probe}"]
    assert run.main([*flags, "--stage=tune", "--retrain_steps=", "--tune_trials=2"]) == 0
    assert list(RunFolder(workdir).stages_cache.rglob("*.sqlite"))
    assert list(read_json(workdir / "tune/choice.json")["options"]) == ["retrain_probe_decay"]
    assert run.main([*flags, "--stage=retrain,evaluate,export,report", "--export_int8=false"]) == 0
    assert not RunFolder(workdir).stages_cache.exists()
    assert "in closed form" in (workdir / "report/index.html").read_text()


def test_a_killed_search_resumes_to_the_same_bits_and_two_devices_share_one(whole, tmp_path):
    killed, two = (shutil.copytree(whole[0], tmp_path / name) for name in ("killed", "two"))
    for each in list(tmp_path.glob("*/**/search*/")):
        shutil.rmtree(each, ignore_errors=True)
    flags = [f"--workdir={killed}", "--stage=search", "--checkpoint_seconds=0"]
    finish(start(*flags, code=KILLED_IN_A_SAVE, FATAL_SAVE="6"), -signal.SIGKILL)
    assert "resuming after step 5" in finish(start(*flags))
    assert differences(whole[0], killed, ["search"]) == {}
    finish(start(f"--workdir={two}", "--stage=search", "--cpu_replicas=2"))
    assert max(path["score"] for path in read_json(two / "search/architecture.json")["paths"]) > 0.9


def test_an_update_keeps_the_search_and_decides_again(whole, tmp_path, capsys):
    workdir, swapped = (
        shutil.copytree(whole[0], tmp_path / "run"),
        {"blue": "red", "red": "blue", "green": "green"},
    )
    names = (f"{name}-{at}.png,{swapped[name]},train" for at, name in enumerate(["blue", "green", "red"] * 8))
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,purpose", *names]))
    flags = [
        f"--target_labels_from={tmp_path / 'labels.csv'}",
        "--export_int8=false",
        "--export_tflite=false",
    ]
    assert run.main([f"--workdir={workdir}", *flags, "--min_recall=green:0.8"]) == 0
    said = capsys.readouterr().err
    assert "search: kept from version 1" in said and "tune: running" in said
    assert read_json(workdir / "tune/summary.json")["labels"]["target"] >= 18
    assert 0.2 < predicted(workdir, whole[0].parent / "target", capsys) < 0.45  # green alone keeps its name

    first = read_json(workdir / "versions/1/tune/choice.json")["id"]
    assert run.main([f"--workdir={workdir}", f"--choose={first}", "--accept_worse"]) == 0
    assert "search: running" not in capsys.readouterr().err and read_json(workdir / "run.json")["parent"] == 1
    assert versions.main([f"--workdir={workdir}", "--keep=1"]) == 0
    assert run.main([f"--workdir={workdir}", f"--choose={1 + (first == '1')}"]) == 2
    assert "Add --update" in capsys.readouterr().err


def test_it_reproduces(whole):
    assert "teach, search, derive, tune" in finish(
        start(f"--workdir={whole[0]}", module="pipeline.reproduce")
    )


def given(folder, backbone, cut, trainable_from, cells=None):
    model = {"size": 56, "backbone": backbone, "cut": cut, "trainable_from": trainable_from, "cells": cells}
    (folder / "choice.json").write_text(json.dumps({"model": model}))
    return folder / "choice.json"


def test_a_tuned_teacher_is_scored_by_its_own_features_and_stays_in_an_update(whole, tmp_path):
    def tuned(folder):
        model = keras.saving.load_model(folder / "retrain/model.keras")
        return model, model.get_layer("backbone.encoder.layer.1.mlp.fc1").kernel.numpy()

    workdir, choice = shutil.copytree(whole[0], tmp_path / "run"), given(tmp_path, "pretrained", 2, 1)
    flags = [f"--workdir={workdir}", "--stage=tune,retrain,evaluate,export,report", "--export_int8=false"]
    assert run.main([*flags, f"--tune_size_from={choice}", "--retrain_backbone_rate=0.05"]) == 0
    (model, first), data = tuned(workdir), Dataset(workdir / "ingest").at(56)
    stored = softmax(np.load(workdir / "evaluate/predictions/target_validation.npy"), 1)
    np.testing.assert_allclose(stored, model(data.subset("target", "validation").take()), atol=1e-5)
    (tmp_path / "labels.csv").write_text("path,label,purpose\nblue-0.png,blue,train\n")
    assert (
        run.main(
            [f"--workdir={workdir}", f"--target_labels_from={tmp_path / 'labels.csv'}", "--accept_worse"]
        )
        == 0
    )
    pretrained = load_file(whole[0].parent / "a/model.safetensors")["encoder.layer.1.mlp.fc1.weight"].T
    assert not any(np.allclose(x, pretrained, atol=1e-3) for x in (first, tuned(workdir)[1]))


def test_cells_on_a_tuned_backbone_resume_without_a_cache_and_train_on_two_devices(whole, tmp_path, capsys):
    choice = given(
        tmp_path, "pretrained_stem", 2, 1, {"genotype": TINY_CELL.to_dict(), "count": 2, "channels": 8}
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


def test_a_budget_below_every_backbone_learns_from_scratch_and_says_so(whole, tmp_path, capsys):
    shutil.copytree(whole[0], tmp_path / "run")
    assert run.main([f"--workdir={tmp_path / 'run'}", "--stage=tune,retrain", "--max_parameters=2000"]) == 0
    assert "No backbone fits the budget" in capsys.readouterr().out
    assert read_json(tmp_path / "run/retrain/summary.json")["adaptation"] == "distillation"


def test_a_lone_transformer_gives_a_table_of_heads_by_labels_and_no_genotype(whole, tmp_path):
    labeled = write_photographs(tmp_path, 90)[0].replace("--source", "--target")
    flags = [*whole[1], labeled, "--pretrained_stem=none", "--image_size=", f"--workdir={tmp_path / 'run'}"]
    assert run.main(flags) == 0
    rows = read_json(tmp_path / "run/tune/choice.json")["frontier"]
    assert len(rows) >= 5 and not any(genotype_of(row["model"]) for row in rows)
    assert read_json(tmp_path / "run/tune/summary.json")["judge"]["name"] == "accuracy"
    assert read_json(tmp_path / "run/derive/genotype.json") is None


def test_an_aim_that_no_cells_meet_keeps_the_backbone(whole, tmp_path):
    workdir = shutil.copytree(whole[0], tmp_path / "run")
    flags = ["--stage=derive,tune", "--genotype=darts_v2", "--cell_search=always", "--tune_latency_ms=0"]
    assert run.main([f"--workdir={workdir}", *flags]) == 0
    model = read_json(workdir / "tune/choice.json")["model"]
    assert model["backbone"] and (model["cut"], model["cells"]["count"]) == (1, 1)


def test_a_dry_run_plans_every_stage_and_writes_nothing(whole, tmp_path):
    output = finish(start(*whole[1], f"--workdir={tmp_path / 'run'}", "--dry_run", "--max_latency_ms=99"))
    assert all(f"\n{name} " in output for name in ("teach", "search", "retrain"))
    assert not list(tmp_path.iterdir())


def test_a_comparison_teaches_once(whole, tmp_path):
    arms = ["--compare_arms=default,source_only", "--seeds=1", "--genotype=random", "--pretrained_stem=none"]
    labeled = f"--target={whole[0].parent / 'source'}", "--target_labels=none", "--max_parameters=13000"
    output = finish(start(*whole[1], *arms, *labeled, f"--workdir={tmp_path}", module="pipeline.compare"))
    assert "teach is reused from" in output
    assert np.all([arm["finished"] for arm in read_json(tmp_path / "comparison.json")["arms"].values()])


def test_a_command_that_does_not_name_teach_gets_the_real_teachers(tmp_path):
    flags = [*SHORT, *write_photographs(tmp_path, 15), f"--workdir={tmp_path / 'run'}"]
    finish(start(*flags, "--stage=ingest,search,derive", "--pretrained=auto"))
    assert (
        read_json(tmp_path / "run/teach/summary.json")["networks"]["pretrained"]["name"]
        == "facebook/dinov2-small"
    )
    assert len(read_json(tmp_path / "run/teach/summary.json")["networks"]) == 5


def test_an_update_needs_neither_the_users_folder_nor_a_second_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "OPTIONS", dataclasses.replace(tuning.OPTIONS, steps=4))
    monkeypatch.setattr("components.teach.joining._RELATED", -1)
    monkeypatch.setattr("components.teach.joining._FEWEST_HELD_OUT", 1)
    monkeypatch.setattr(
        "components.labeling.task.Task.source_accuracy", lambda *_: 0.5
    )  # so a tuned one joins
    monkeypatch.setattr("components.features.committee._MOST_WORK", 1)
    monkeypatch.setattr("components.features.committee._FEWEST_SAMPLED", 60)
    networks = [
        write(tmp_path / str(at))
        for at, write in enumerate((write_transformer, write_siglip, write_mobilenet))
    ]
    (tmp_path / "words.csv").write_text("class,description\nrose,pink\n")
    workdir, flags = tmp_path / "run", [*SHORT, *write_photographs(tmp_path), "--genotype=darts_v2"]
    flags += [
        f"--pretrained={','.join(map(str, networks))}",
        f"--class_descriptions={tmp_path / 'words.csv'}",
    ]
    assert run.main([*flags, f"--workdir={workdir}"]) == 0
    assert read_json(workdir / "export/model.json")["classes"] == ["blue", "green", "red", "rose"]
    assert "No image shows 'rose'" in str(read_json(workdir / "evaluate/verdict.json")["reasons"])
    teacher, data = Teacher(workdir / "teach"), Dataset(workdir / "ingest")
    before = {key: np.array(teacher.embeddings(key)["target"]) for key in teacher.members}
    assert list(before) == ["pretrained", "pretrained_2", "pretrained_3", "tuned"]

    for folder in networks:
        shutil.rmtree(folder)
    unseen = next(
        row for row in data.subset("target", "train").rows if np.isnan(before["pretrained_2"][row, 0])
    )
    (tmp_path / "labels.csv").write_text(f"path,label\n{data.paths('target')[unseen]},red\n")
    take, passed = Features.take, []
    monkeypatch.setattr(
        Features, "take", lambda self, x, *more: passed.append(len(x)) or take(self, x, *more)
    )
    assert (
        run.main(
            [
                f"--workdir={workdir}",
                f"--target_labels_from={tmp_path / 'labels.csv'}",
                "--stage=ingest,teach",
            ]
        )
        == 0
    )
    assert passed == [1 for each in before.values() if np.isnan(each[unseen, 0])]
    assert not np.isnan(teacher.embeddings("pretrained_2")["target"][unseen]).any()
    np.testing.assert_array_equal(teacher.embeddings("tuned")["target"], before["tuned"])
    assert sum("No image shows" in x for x in read_json(workdir / "teach/summary.json")["warnings"]) == 1

    (tmp_path / "labels.csv").write_text(f"path,label\n{data.paths('target')[unseen]},rose\n")
    flags = [f"--target_labels_from={tmp_path / 'labels.csv'}", "--new_classes=rose", "--stage=ingest,teach"]
    assert run.main([f"--workdir={workdir}", *flags]) == 0
    assert "No image shows" not in str(read_json(workdir / "teach/summary.json")["warnings"])


def test_an_image_that_leaves_training_in_an_update_loses_its_int8_embedding(whole, tmp_path, monkeypatch):
    def embeddings(folder):
        return np.array(Teacher(folder / "teach").embeddings("pretrained")["target"])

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
