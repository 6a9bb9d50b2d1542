from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def an4():
    """The folder of the AN4 corpus, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared/data/an4"
    if not (folder / "train.csv").exists():
        pytest.skip("needs the AN4 corpus in ../shared/data/an4")
    return folder
