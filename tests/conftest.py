from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Public images and tables that are kept outside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Twelve small simulated scans, each with a placenta. Tests must not change the folder."""
    from placvol.simulate.cohort import simulate

    folder = tmp_path_factory.mktemp("cohort")
    simulate(folder, 12, seed=77, probe=(64, 80, 160), without_placenta=0)
    return folder


@pytest.fixture
def placvol():
    """Run a command, and check its exit status."""
    from click.testing import CliRunner

    from placvol_cli.main import main

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke
