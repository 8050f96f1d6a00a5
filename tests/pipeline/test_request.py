import shlex
from pathlib import Path

import pytest

from components.core.files import read_json
from pipeline import reproduce, run
from pipeline.engine import flags
from pipeline.engine.request import pair_name, resolve


def request(*arguments):
    return resolve(flags.parse(list(arguments), run.sections(), ""))


def test_the_preset_follows_the_data_and_flags_override_it(bench):
    demo = request()
    assert (demo.preset, demo.folder.path, demo.options["search_steps"]) == (
        "demo",
        Path("runs/one-to-two"),
        50,
    )
    own = request(*bench.data, "--search_max_steps", "9", "--noretrain_cutout")
    assert (own.preset, own.options["source"]) == ("quick", str(Path("a").resolve()))
    assert [own.options[flag] for flag in ("search_epochs", "search_max_steps", "retrain_cutout")] == [
        3,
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
    bench.all("--retrain_rate=0.5", "--min_accuracy=0.1")
    assert request(*bench.data).options["retrain_rate"] == 0.1
    later = request("--stage=export", f"--workdir={bench.folder}", "--min_accuracy=")
    assert (later.options["retrain_rate"], later.options["min_accuracy"]) == (0.5, None)


def test_another_preset_on_a_saved_run_keeps_its_data_and_flags(bench):
    bench.all("--retrain_rate=0.5")
    options = request("--stage=search", f"--workdir={bench.folder}", "--preset=smoke").options
    assert (options["search_steps"], options["search_max_steps"], options["retrain_rate"]) == (2, None, 0.5)
    assert Path(options["source"]).name == "a"


def test_a_limit_counts_as_given_even_at_its_default_and_is_reproduced_so(bench):
    def repeats():
        return bench.call(reproduce.main, f"--workdir={bench.folder}").status == 0

    bench.all()
    assert "given" not in read_json(bench.folder / "tune/manifest.json")["recipe"]["options"]
    assert repeats()
    outcome = bench.all("--tune_width=8")
    assert outcome.ran[0] == "tune"
    assert "limits that you gave was unset, now tune_width" in outcome.err
    assert read_json(bench.folder / "tune/choice.json") == {"retrain_channels": 8}
    assert bench.named("tune").ran == []
    assert repeats()


def test_a_guide_voids_a_stage_only_when_that_is_asked_for(bench):
    bench.all()
    outcome = bench.named("tune,retrain,evaluate,export,report", "--guide=5")
    assert (outcome.ran[0], "Stale" in outcome.out) == ("tune", False)
    assert bench.call(reproduce.main, f"--workdir={bench.folder}").status == 0
    assert "search: running, because --guide was 0, now 5" in bench.all("--guide=5").err
    assert bench.all().ran == []


def test_the_saved_command_gives_the_same_options(bench):
    Path("it's $HOME").write_text("other images")
    bench.all("--source=it's $HOME", f"--workdir={bench.folder}", "--noretrain_cutout", "--search_steps=6")
    bench.named("search", "--search_epochs=2")
    saved = read_json(bench.folder / "run.json")
    assert request(*shlex.split(saved["command"])[3:]).options == saved["options"]


def test_a_flagfile_is_read_and_later_flags_win(bench):
    Path("flags").write_text("# a comment\n--seed=4\n--image_size=20\n")
    options = request("--flagfile=flags", "--seed=5").options
    assert (options["seed"], options["image_size"]) == (5, 20)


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
        ("--retrain_rate=nan", "--retrain_rate must be a number"),
        ("--seed=", "--seed must be a whole number"),
        ("--seed", "--seed"),
        ("--retrain_cutout=perhaps", "retrain_cutout"),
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
        ("--search_method=impossible", "impossible"),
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
    assert "--search_epochs (a whole number, at least 1; default 1 in demo, 3 in quick)" in sections["search"]
    assert "--min_accuracy" in sections["export"]
    assert [title for title, text in sections.items() if "--seed " in text] == ["shared"]
