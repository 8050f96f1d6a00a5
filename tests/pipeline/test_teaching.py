"""When a run uses a pretrained network, and what it does without one."""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from components.core.errors import Unavailable
from components.core.files import read_json
from components.core.shared_options import COMMITTEE, SMALL_BACKBONES
from components.data.decoding.images import Preprocessing, load_image
from components.data.store import Dataset
from components.features import hub
from components.features.features import Features
from pipeline import run
from pipeline.engine.results import first_difference
from tests.models.pretrained import write_resnet, write_siglip, write_transformer
from tests.pipeline.photographs import write_photographs

TEACHER, SIGLIP, STEM = COMMITTEE["pretrained"], COMMITTEE["siglip"], SMALL_BACKBONES["efficientnet"]


@pytest.fixture
def online(tmp_path, monkeypatch):
    """A stand-in for the hub, which is offline once this is emptied."""
    networks = dict.fromkeys(SMALL_BACKBONES.values(), write_resnet(tmp_path / "stem", width=4))
    networks |= {TEACHER: write_transformer(tmp_path / "teacher"), SIGLIP: write_siglip(tmp_path / "siglip")}

    def download(key, name):
        if (name := name.partition("@")[0]) not in networks:
            raise Unavailable(f"{name} cannot be had.")
        return networks[name]

    monkeypatch.setattr(hub, "_from_hub", download)
    monkeypatch.setattr(
        hub, "missing_bytes", lambda key, name: 0 * bool(Path(name).exists() or download(key, name))
    )
    return networks


@pytest.fixture
def teach(tmp_path, capsys, online):
    data = write_photographs(tmp_path)

    def call(*flags, status=0, workdir="run"):
        assert run.main(["--stage=ingest,teach", *data, f"--workdir={tmp_path / workdir}", *flags]) == status
        return capsys.readouterr()

    return call


def test_photographs_get_a_committee_that_labels_every_target_image(teach, tmp_path):
    teach()
    summary, data = read_json(tmp_path / "run/teach/summary.json"), Dataset(tmp_path / "run/ingest")
    assert {each["name"]: each["license"] for each in summary["networks"].values()} == {
        **dict.fromkeys((TEACHER, SIGLIP), "apache-2.0"),
        **dict.fromkeys(SMALL_BACKBONES.values(), "mit"),
    }
    assert (list(summary["committee"]), summary["reader"]) == (list(COMMITTEE), "siglip")
    assert not list((tmp_path / "run").rglob("*.safetensors"))
    answers = np.load(tmp_path / "run/teach/soft_labels.npy").argmax(1)
    pairs = zip(data.paths("target"), answers, strict=True)
    assert np.mean([f"/{summary['classes'][answer]}-" in path for path, answer in pairs]) > 0.9


def test_int8_needs_many_images_a_small_error_and_the_flag(teach, tmp_path, monkeypatch):
    def embeddings(name, *flags):
        teach(f"--pretrained={TEACHER}", *flags, workdir=name)
        return np.load(tmp_path / name / "teach/target_embeddings.npy")

    exact = embeddings("few")
    monkeypatch.setattr("components.data.teacher._FEWEST_FOR_INT8", 50)
    changed = np.flatnonzero((embeddings("many") != exact).any(1))
    np.testing.assert_array_equal(changed, Dataset(tmp_path / "many/ingest").subset("target", "train").rows)
    np.testing.assert_array_equal(embeddings("declined", "--teach_int8=false"), exact)
    monkeypatch.setattr("components.features.features._MOST_ROUNDING", 1e-7)
    np.testing.assert_array_equal(embeddings("too rough"), exact)


def test_every_size_of_a_small_file_has_the_pixels_that_predict_would_make(teach, tmp_path):
    teach("--stage=ingest", "--ingest_crop_fraction=0.875")
    data = Dataset(tmp_path / "run/ingest")
    for size in (56, 96, 128, 224):
        steps, file = Preprocessing.from_dict(data.at(size).preprocessing), data.paths("target")[7]
        expected = steps.center(load_image(tmp_path / "target" / file, steps))
        np.testing.assert_array_equal(data.at(size).everything("target").take([7], size)[0], expected)


def test_new_weights_run_it_again_and_a_lost_hub_does_not(teach, online):
    teach()
    write_transformer(online[TEACHER], seed=1)
    assert "teach: running, because the content of --pretrained changed" in teach().err
    online.clear()
    assert "teach: unchanged" in teach().err


@pytest.mark.parametrize("lacking", [SMALL_BACKBONES["mobilenetv4"], SIGLIP, STEM])
def test_auto_stops_where_a_network_cannot_be_had(teach, online, tmp_path, lacking):
    folder = online.pop(lacking)
    assert "cannot be had" in teach(status=2).err
    assert not (tmp_path / "run/teach").exists()
    online[lacking] = folder
    teach()


def test_a_large_image_size_reaches_the_teacher_in_whole_patches(teach, tmp_path):
    teach("--image_size=300", "--ingest_max_images=20")
    assert read_json(tmp_path / "run/teach/summary.json")["committee"]["pretrained"]["size"] == 294


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        (
            "config.json",
            {"model_args": {"in_chans": 3, "num_classes": 5}, "pretrained_cfg": {"input_size": [3, 64, 64]}},
        ),
        ("preprocessor_config.json", {"size": {"shortest_edge": 64}}),
        (
            "preprocessor_config.json",
            {"size": 73, "do_center_crop": True, "crop_size": {"height": 64, "width": 64}},
        ),
        ("config.json", {"image_size": 64}),
    ],
)
def test_a_users_checkpoint_runs_at_its_own_size(teach, tmp_path, file, settings):
    folder = write_resnet(tmp_path / "own")
    (folder / file).write_text(json.dumps({"architecture": "resnet18"} | settings))
    teach(f"--pretrained={folder}")
    assert read_json(tmp_path / "run/teach/summary.json")["committee"]["pretrained"]["size"] == 64


def test_timm_arguments_that_change_the_network_are_refused(teach, tmp_path):
    config = {"architecture": "resnet18", "model_args": {"output_stride": 16, "act_layer": "gelu"}}
    (write_resnet(tmp_path / "own") / "config.json").write_text(json.dumps(config))
    assert (
        "not understood: output_stride, act_layer" in teach(f"--pretrained={tmp_path / 'own'}", status=2).err
    )


def test_leaving_out_the_further_backbones_counts_on_a_finished_run(teach, tmp_path):
    teach()
    teach("--pretrained_stem=none")
    assert set(read_json(tmp_path / "run/teach/summary.json")["networks"]) == set(COMMITTEE)


def test_offline_a_named_network_is_refused_before_any_work(teach, online, tmp_path):
    online.clear()
    assert "cannot be had" in teach(f"--pretrained={TEACHER}", status=2).err
    assert not (tmp_path / "run").exists()


def test_the_smallest_network_decides_before_any_other_is_asked_for(teach, online, tmp_path):
    blind = online[SMALL_BACKBONES["mobilenetv4"]]
    (blind / "preprocessor_config.json").write_text('{"image_std": [1e30, 1e30, 1e30]}')
    del online[TEACHER], online[SIGLIP]
    output = teach()
    assert "picked pretrained=none" in output.err and "plain edges and colors 100%" in output.err
    assert "Warning" not in output.out and not (tmp_path / "run/teach").exists()
    assert "--pretrained=none may do better" in teach(f"--pretrained={STEM}").out


def test_small_images_get_the_teachers_where_a_network_knows_them(tmp_path, online):
    flags = [*write_photographs(tmp_path, side=20), f"--workdir={tmp_path / 'run'}"]
    assert run.main(["--stage=ingest,teach", *flags]) == 0
    assert read_json(tmp_path / "run/teach/summary.json")["cross_validation"]["network"] > 0.9


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--pretrained=auto,x"], "must be auto, none, or"),
        (["--pretrained=a,,b"], "must be auto, none, or"),
        (["--pretrained=none", "WORDS"], "Add --pretrained=auto"),
        ([f"--pretrained={TEACHER}", "WORDS"], "needs SigLIP"),
        (["--class_descriptions=nowhere.csv"], "No such file"),
    ],
)
def test_what_the_teachers_cannot_do_is_refused_before_any_work(teach, tmp_path, flags, message):
    (tmp_path / "words.csv").write_text("class,description\nred,pink\n")
    given = [x.replace("WORDS", f"--class_descriptions={tmp_path / 'words.csv'}") for x in flags]
    assert message in teach(*given, status=2).err
    assert not (tmp_path / "run").exists()


def test_other_descriptions_teach_again(teach, tmp_path):
    found = []
    for word in ("pink", "blue"):
        (tmp_path / "words.csv").write_text(f"class,description\nred,{word}\n")
        teach(f"--pretrained={SIGLIP}", f"--class_descriptions={tmp_path / 'words.csv'}")
        found.append(np.load(tmp_path / "run/teach/texts.npy"))
    assert (found[0] != found[1]).any(1).tolist() == [False, False, True]


def test_weights_that_do_not_match_their_configuration_are_refused(teach, online):
    shutil.copy(online[STEM] / "model.safetensors", online[TEACHER])
    assert "do not match its configuration" in teach(status=2).err


def test_an_interrupted_embedding_goes_on_where_it_was(teach, tmp_path, monkeypatch):
    teach = functools.partial(teach, f"--pretrained={TEACHER}")
    teach(workdir="whole")
    take, passes = Features.take, []

    def counted(self, batch):
        run_stem = self._run
        self._run = self._run_training = lambda images: passes.append(1) or run_stem(images)
        if batch.domain == "target" and len(passes) == 60:
            passes.append(0)
            raise KeyboardInterrupt
        try:
            return take(self, batch)
        finally:
            self._run = self._run_training = run_stem

    monkeypatch.setattr(Features, "take", counted)
    teach(status=1)
    assert "teach: resuming" in teach().err
    assert sum(passes) == 120
    assert first_difference("teach", tmp_path / "whole/teach", tmp_path / "run/teach") is None


def test_an_impossible_budget_is_refused_before_the_teacher_or_the_search_runs(teach, tmp_path):
    assert "No network fits the budget" in teach("--stage=all", "--max_parameters=100", status=3).err
    assert not [path for stage in ("teach", "search") for path in tmp_path.glob(f"run/{stage}*")]


@pytest.mark.parametrize(("side", "gain", "size"), [(330, 0.5, 320), (330, 0.2, 224), (300, 0.5, 224)])
def test_more_pixels_are_taken_where_the_images_have_and_reward_them(
    online, tmp_path, monkeypatch, side, gain, size
):
    losses = iter([np.ones(50), np.full(50, 1 - gain)])
    monkeypatch.setattr("components.features.fitness.losses", lambda samples, embed: next(losses))
    assert (
        run.main([*write_photographs(tmp_path, 60, side), "--stage=ingest", f"--workdir={tmp_path / 'run'}"])
        == 0
    )
    data = Dataset(tmp_path / "run/ingest")
    assert (data.sizes[-1], data.picks.cutout == 0) == (size, size > 224)
