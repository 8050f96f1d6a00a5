import shlex
from pathlib import Path

import pytest

from components.core.files import read_json
from components.core.shared_options import RuntimeOptions
from pipeline import reproduce, run
from pipeline.engine import flags, stages
from pipeline.engine.request import pair_name, resolve


def request(*arguments):
    return resolve(flags.parse(list(arguments), run.sections(), ""))


def test_the_preset_follows_the_data_and_flags_override_it(bench):
    demo = request()
    assert (demo.saved.preset, demo.folder.path) == ("demo", Path("runs/mnist5k-to-optdigits"))
    own = request(*bench.data, "--search_max_steps", "9", "--noretrain_nesterov")
    assert (own.saved.preset, own.options["source"]) == ("quick", str(Path("a").resolve()))
    assert [own.options[x] for x in ("search_epochs", "search_max_steps", "retrain_nesterov")] == [
        30,
        9,
        False,
    ]


def test_given_epochs_cancel_inherited_steps_but_not_given_ones(bench):
    assert request("--search_epochs=4").options["search_steps"] is None
    assert request(*bench.data, "--search_epochs=4").options["search_max_steps"] is None
    assert request("--search_epochs=4", "--search_steps=6").options["search_steps"] == 6
    bench.all("--search_steps=6")
    later = request("--stage=search", f"--workdir={bench.folder}", "--search_epochs=4")
    assert (later.options["search_steps"], later.options["search_max_steps"]) == (None, None)


def test_all_ignores_saved_options_and_named_stages_start_from_them(bench):
    bench.all("--retrain_learning_rate=0.5", "--min_accuracy=0.1")
    assert request(*bench.data).options["retrain_learning_rate"] == 0.1
    later = request("--stage=export", f"--workdir={bench.folder}", "--min_accuracy=")
    assert (later.options["retrain_learning_rate"], later.options["min_accuracy"]) == (0.5, None)


def test_another_preset_on_a_saved_run_keeps_its_data_and_flags(bench):
    bench.all("--retrain_learning_rate=0.5")
    options = request("--stage=search", f"--workdir={bench.folder}", "--preset=smoke").options
    assert (options["search_steps"], options["search_max_steps"], options["retrain_learning_rate"]) == (
        10,
        None,
        0.5,
    )
    assert Path(options["source"]).name == "a"


def test_a_limit_counts_as_given_even_at_its_default_and_is_reproduced_so(bench):
    def repeats():
        return bench.call(reproduce.main, f"--workdir={bench.folder}").status == 0

    bench.all()
    assert "given" not in read_json(bench.folder / "tune/manifest.json")["recipe"]["options"]
    assert repeats()
    outcome = bench.all("--retrain_channels=12")
    assert outcome.ran[0] == "tune"
    assert "limits that you gave was unset, now retrain_channels" in outcome.err
    assert read_json(bench.folder / "tune/choice.json")["model"] == {"channels": 12}
    assert bench.named("tune").ran == []
    assert repeats()


# They say how to run, or only whether to stop.
IN_NO_RECIPE = {*vars(RuntimeOptions()), "ingest_max_unreadable", "accept_worse"}


def another(option, value):
    if option.choices:
        return next(each for each in option.choices if each != value)
    if option.kind is str:
        return TEXTS.get(option.flag, "other")
    if option.kind is float:
        return (value or 0) / 2 + 0.01
    return not value if option.kind is bool else (value or 0) + 2


TEXTS = dict.fromkeys(("target_labels", "ingest_bands", "search_reductions", "retrain_reductions"), "1") | {
    "manifest_encoding": "gbk",
    "ingest_background": "red",
    "ingest_range": "each",
    "search_operations": "none,skip_connect",
    "min_recall": "a:0.9",
}


def test_every_flag_changes_a_recipe_or_names_a_file_whose_content_does(bench):
    def recipes(values):
        return [stages.hashed(name, stages.settings(name, values)) for name in stages.NAMES]

    usual = request(*bench.data).options
    unseen = {
        flag
        for flag, option in stages.options().items()
        if recipes(usual | {flag: another(option, usual[flag])}) == recipes(usual)
    }
    readers = [name for name in stages.NAMES if stages.get(name).outside]
    files = {
        flag for name in readers for flag in stages.settings(name, usual).flags if stages.options()[flag].path
    }
    assert unseen - files == IN_NO_RECIPE


@pytest.mark.parametrize("flag", ["seed", "target_classes"])
def test_the_teachers_recipe_has_the_flags_that_they_heed(flag, bench):
    assert flag in stages.hashed("teach", request(*bench.data).settings("teach"))


def test_help_shows_twenty_flags(bench):
    assert bench.call(run.main, "--help").out.count("\n  --") == 20


def test_the_saved_command_gives_the_same_options(bench):
    Path("it's $HOME").write_text("other images")
    bench.call(
        run.main,
        "--source=it's $HOME",
        "--target=b",
        f"--workdir={bench.folder}",
        "--noretrain_nesterov",
        "--search_steps=6",
    )
    bench.named("search", "--search_epochs=2")
    saved = read_json(bench.folder / "run.json")
    assert request(*shlex.split(saved["command"])[3:]).options == saved["options"]


def test_a_flagfile_is_read_and_later_flags_win(bench):
    Path("flags").write_text("# a comment\n--seed=4\n--image_size=20\n")
    options = request("--flagfile=flags", "--seed=5").options
    assert (options["seed"], options["image_size"]) == (5, 20)


@pytest.mark.parametrize(
    ("words", "value"),
    [("a,b,a", ["a", "b"]), ("a,a", "a"), ("a,", None), ("a,,b", "b"), ("a,,c,b", ["c", "b"])],
)
def test_data_may_be_given_again_and_an_empty_value_starts_anew(words, value):
    assert flags.parse([f"--source={x}" for x in words.split(",")], run.sections(), "") == {"source": value}


def test_a_link_keeps_its_name(bench):
    Path("labels.csv").symlink_to("a")
    assert request("--source=labels.csv", "--target=b").options["source"] == str(Path.cwd() / "labels.csv")


def test_a_published_name_is_not_taken_for_a_file_of_that_name(bench):
    Path("adaptnas").mkdir()
    assert request("--genotype=adaptnas").options["genotype"] == "adaptnas"


@pytest.mark.parametrize(
    ("source", "target", "name"),
    [
        ("builtin:mnist5k", "tfds:svhn_cropped", "mnist5k-to-svhn_cropped"),
        ("/data/my photos", "/data/Field.CSV", "my_photos-to-Field"),
        ("/data/.hidden.npz", "/", "hidden-to-data"),
    ],
)
def test_default_folder_names(source, target, name):
    assert pair_name({"source": source, "target": target}) == name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--serch_steps=3", "Did you mean: search_steps"),
        ("--search_steps=many", "--search_steps must be a whole number, at least 1; got 'many'"),
        ("--search_steps=0", "at least 1; got 0"),
        ("--retrain_learning_rate=nan", "--retrain_learning_rate must be a number"),
        ("--seed=", "--seed must be a whole number"),
        ("--seed", "--seed"),
        ("--retrain_nesterov=perhaps", "retrain_nesterov"),
        ("--noretrain_nesterov=true", "does not take an argument"),
        ("--preset=huge", "--preset must be one of"),
        ("--preset=quick", "--source is missing"),
        ("--source=a", "--target is missing"),
        ("--preset=smoke --target=b", "--source is missing"),
        ("--source= --target=", "--source is missing"),
        ("--source=a --target=nowhere", "nowhere does not exist"),
        ("--source=. --target=b", "inside --source"),
        ("--stage=exprot", "Did you mean export?"),
        ("--stage=", "--stage must be"),
        ("--stage=search --genotype=random", "nothing to search for"),
        ("--stage=export", "ingest is missing"),
        ("--cpu_replicas=3", "each of 3 replicas"),
        ("--flagfile=nowhere", "nowhere"),
        ("--workdir=a", "Choose another --workdir"),
        ("photos", "Unexpected argument 'photos'"),
    ],
)
def test_a_bad_command_exits_2_with_its_cause_and_leaves_nothing(bench, arguments, message):
    outcome = bench.call(run.main, *arguments.split())
    assert (outcome.status, outcome.ran, outcome.out) == (2, [], "")
    assert message in outcome.err
    assert not Path("runs").exists()


def test_help_lists_each_flag_once_under_its_stage(bench):
    outcome = bench.call(run.main, "--helpfull")
    sections = dict(
        block.split(":\n", 1) for block in outcome.out.split("\n\n") if block.split("\n")[0].endswith(":")
    )
    assert outcome.status == 0
    assert "--search_epochs (at least 1; default 100 in demo, 30 in quick)" in sections["search"]
    assert "--export_int8 " in sections["export"]
    assert [title for title, text in sections.items() if "--seed " in text] == ["shared"]
