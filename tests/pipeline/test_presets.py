import pytest
import tensorflow as tf

from components.core.files import read_json, write_json
from components.training.options import RetrainOptions
from components.training.search_options import SearchOptions
from pipeline.engine import migrate, stages
from pipeline.engine.folder import RunFolder
from pipeline.engine.request import resolve
from pipeline.presets import PRESETS
from tests.components.data.samples import ingest
from tests.components.domains import TINY_CELL
from tests.components.training.scratch import from_scratch
from tests.pipeline.real import ROOT


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_holds_only_valid_flags(name):
    options = stages.options()
    assert {flag: options[flag].checked(value) for flag, value in PRESETS[name].items()} == PRESETS[name]


@pytest.mark.parametrize(
    ("name", "search", "retrain"),
    [
        ("digits", (5, 16, (1, 2), 100), (5, 16, (1, 2), 100)),
        ("cifar10", (8, 16, (2, 5), 200), (20, 36, (6, 13), 600)),
        ("imagenet", (8, 16, (2, 5), 200), (14, 48, (4, 9), 250)),
    ],
)
def test_the_papers_presets_have_the_supplements_sizes(name, search, retrain):
    for group, expected in ((SearchOptions, search), (RetrainOptions, retrain)):
        options = group.from_flags(PRESETS[name])
        spec = options.spec(PRESETS[name]["image_size"], 10, None)
        assert (spec.cells, spec.channels, spec.reduction_cells, options.epochs) == expected
        assert (options.steps, options.max_steps, spec.standardize) == (None, None, False)
    assert PRESETS[name]["pretrained"] == "none"


@pytest.mark.parametrize("name", ["smoke", "demo"])
def test_the_short_presets_need_no_network(name):
    assert PRESETS[name]["pretrained"] == "none"


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_has_the_auxiliary_head_and_only_imagenets_recipe_no_cutout(name):
    options = RetrainOptions.from_flags(PRESETS[name])
    assert options.auxiliary_weight > 0
    assert (options.cutout == 0) == (name == "imagenet")


def test_the_demo_uses_cutout_and_the_auxiliary_head(tmp_path):
    options = RetrainOptions.from_flags(PRESETS["demo"])
    data = ingest(tmp_path, PRESETS["demo"]["source"], PRESETS["demo"]["target"], max_images=100)
    task = from_scratch(TINY_CELL, options, data, 0, tf.distribute.get_strategy())
    (batches,), _ = task.prepare(0)
    assert batches["source"]["draw"]["rows"].numpy().any()
    assert task.network.built.outputs.auxiliary_logits is not None


@pytest.mark.parametrize(
    ("name", "released"), read_json(ROOT / "tests/fixtures/presets_format_1.json").items()
)
def test_a_stored_runs_command_keeps_its_presets_values(tmp_path, name, released):
    released = released | {"source": "a", "target": "b"}
    record = {"format": 1, "command": "", "preset": name, "flags": {}, "options": released, "domains": {}}
    write_json(tmp_path / "run.json", record)
    migrate.upgrade(RunFolder(tmp_path))
    options = resolve({"workdir": str(tmp_path), "preset": name, "source": "a", "target": "b"}).options
    assert {flag: options[flag] for flag in released} == released


def test_the_papers_recipe_changes_no_other_value(tmp_path):
    given = {"workdir": str(tmp_path)}
    assert resolve(given | {"search_recipe": "paper"}).options == resolve(given).options | {
        "search_recipe": "paper"
    }
