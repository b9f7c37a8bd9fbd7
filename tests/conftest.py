from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Public images and tables that are kept outside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
