import pytest


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    """Lesson 11 writes a package beside its notebook."""
    monkeypatch.chdir(tmp_path)
