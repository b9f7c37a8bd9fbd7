import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete

from placvol import api
from placvol.preset import Preset, load_preset
from placvol.settings import bundled_files
from placvol.train.settings import NETWORKS
from placvol_cli.main import COMMANDS, main

ROOT = Path(__file__).parents[1]
PACKAGES = {name: f"placvol_{name}" for name in ("cli", "pipelines", "reference_curves")} | {"placvol": "placvol"}


def test_the_wheel_holds_every_source_and_data_file(tmp_path):
    source = tmp_path / "source"
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {
        Path(installed, path.relative_to(source / folder)).as_posix()
        for folder, installed in PACKAGES.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    for name in "setup.cfg", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected


def test_help_imports_nothing_heavy_and_the_library_no_click():
    check = "import sys; {}; loaded = {} & sys.modules.keys(); assert not loaded, loaded"
    for script in (
        check.format(
            "from placvol_cli.main import main; main(['--help'], standalone_mode=False)", {"numpy", "pydantic", "rich"}
        ),
        check.format("import placvol.api", {"click", "torch"}),
        check.format("import placvol.study.scan", {"pandas", "matplotlib"}),
    ):
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_every_command_has_a_python_function_and_both_are_documented(placvol):
    assert {name.replace("-", "_") for name in COMMANDS} <= set(api.__all__)
    assert all(f"`{name}" in (ROOT / "docs/python.md").read_text() for name in api.__all__)
    assert re.search(r"--network \[(.*?)\]", placvol("train", "--help"))[1].split("|") == list(NETWORKS)
    placvol("run", status=2)


def test_every_command_shows_an_example_and_can_be_quiet(placvol, cohort, tmp_path):
    for command in COMMANDS:
        text = placvol(command, "--help")
        assert f"placvol {command}" in text and (command == "inspect" or "--quiet" in text), command
    arguments = "measure", cohort / "masks/sim0001.nii.gz", "-o", tmp_path / "volumes.csv"
    assert placvol(*arguments) and not placvol(*arguments, "--quiet")


def test_the_shell_completes_commands_and_options():
    complete = ShellComplete(main, {}, "placvol", "_PLACVOL_COMPLETE").get_completions
    assert [each.value for each in complete([], "pe") + complete(["run"], "--cl")] == ["pelvic-floor", "--clinical"]


def test_the_default_preset_states_the_defaults():
    stated = tomllib.loads(bundled_files()["default"].read_text())
    defaults = Preset().model_dump(
        exclude={
            "pelvic_floor": True,
            "fusion": True,
            "clinical": True,
            "analysis": True,
            "training": {"recipes", "network"},
        }
    )
    del stated["training"]["recipes"]
    assert stated == defaults


def test_a_preset_changes_only_its_own_keys_and_finds_its_model_beside_it(tmp_path):
    (tmp_path / "ours.toml").write_text('model = "our-model"\n[training.recipes.oxnnet]\nsteps = 9')
    preset = load_preset(tmp_path / "ours.toml")
    recipe = preset.recipe("oxnnet")
    assert preset.model_folder() == tmp_path / "our-model"
    assert (recipe.steps, recipe.epochs, recipe.batch_size) == (9, None, 30)
    with pytest.raises(api.PlacvolError, match="--model"):
        load_preset("zimmer-2023").model_folder()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[quality]\nmax_dout = 1", "quality.max_dout: unknown key"),
        ("model = ", "not valid TOML"),
        ("format_version = 2", "format_version"),
    ],
)
def test_a_wrong_preset_names_its_fault(tmp_path, text, cause):
    (tmp_path / "ours.toml").write_text(text)
    with pytest.raises(api.PlacvolError, match=cause):
        load_preset(tmp_path / "ours.toml")
