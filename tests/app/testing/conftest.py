import pytest

from whofriends.testing import Lab


@pytest.fixture
def lab(tmp_path):
    """Overrides the plugin's fixture, so that replay files are written under `tmp_path`."""
    return Lab(tmp_path, failure_prefix=tmp_path / "failures/case")
