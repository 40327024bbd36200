import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes verbatim, and returns the path."""

    def write_content(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write_content
