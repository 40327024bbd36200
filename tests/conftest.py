from pathlib import Path

import pytest

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The directory of public data sets beside the checkout. Skips the test if it is absent."""
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("there is no ../shared directory of public data")
    return SHARED_DIRECTORY
