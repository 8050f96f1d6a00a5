"""The real commands and declarations, as far as they go without training."""

import subprocess
import sys
from pathlib import Path

import pytest

from components.core.options import declared
from pipeline import cli, reference, run
from pipeline.compare.arms import ARMS
from pipeline.engine import flags, stages
from pipeline.engine.driver import check
from pipeline.engine.request import resolve
from pipeline.presets import PRESETS

ROOT = Path(__file__).parents[2]
DATA = {"source": "builtin:mnist5k", "target": "builtin:optdigits"}


def test_help_and_a_bad_flag_load_no_heavy_library():
    script = """
import sys
from pipeline import cli
assert [cli.main([name, "--help"]) for name in cli.COMMANDS] == [0] * len(cli.COMMANDS)
assert cli.main(["run", "--serch_steps=1"]) == 2
assert not {"tensorflow", "keras", "sklearn", "scipy", "h5py"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--max_minutes" in done.stdout and "--search_method" not in done.stdout


@pytest.mark.parametrize(("arguments", "status"), [([], 2), (["train"], 2), (["--help"], 0)])
def test_usage_lists_the_commands(capsys, arguments, status):
    assert cli.main(arguments) == status
    assert "reproduce" in "".join(capsys.readouterr())


def test_stages_read_only_earlier_ones_and_no_flag_is_declared_twice():
    for index, name in enumerate(stages.NAMES):
        assert stages.get(name).name == name
        assert set(stages.get(name).reads) <= set(stages.NAMES[:index])
    groups = [group for section in stages.option_sections().values() for group in section]
    assert sum(len(declared(group)) for group in groups) == len(stages.options())


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_sets_only_real_flags_to_values_that_pass_the_checks(preset):
    assert set(PRESETS[preset]) <= set(stages.options())
    request = resolve({"preset": preset, **DATA})
    check(request, {})


@pytest.mark.parametrize("preset", PRESETS)
def test_resolved_options_survive_a_command_line(preset):
    options = resolve({"preset": preset, **DATA}).options
    assert flags.parse(flags.arguments(options), run.sections(), "") == options


@pytest.mark.parametrize("arm", ARMS)
def test_an_arm_sets_only_real_flags_to_values_that_pass_the_checks(arm):
    assert set(ARMS[arm].flags) <= set(stages.options())
    request = resolve({**DATA, **ARMS[arm].flags})
    check(request, {})


def test_help_shows_the_defaults_of_a_default_run(capsys):
    assert run.main(["--helpfull"]) == 0
    lines = {
        line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line.startswith("  --")
    }
    assert lines["--search_recipe"].endswith("default retraining)")
    assert lines["--search_steps"].endswith(
        f"default {PRESETS['demo']['search_steps']} in demo, unset in quick)"
    )
    assert "- `--search_recipe` (paper, retraining; default retraining): " in reference.markdown()


def test_the_flag_reference_is_current():
    stored = (ROOT / "docs/flags.md").read_text(encoding="utf-8")
    assert stored == reference.markdown(), "run: python -m pipeline.reference > docs/flags.md"
