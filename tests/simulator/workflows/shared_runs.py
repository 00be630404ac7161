"""Plays a run once for the tests of a module, and gives each of them a copy."""

import shutil

import pytest


@pytest.fixture(scope="module")
def once(tmp_path_factory):
    """`once(name, play)` puts into the folder `run` what `play` writes there. Only the first call plays."""
    kept = tmp_path_factory.mktemp("kept")

    def once(name, play):
        if (kept / name).exists():
            shutil.copytree(kept / name, "run")
        else:
            play()
            shutil.copytree("run", kept / name)

    return once
