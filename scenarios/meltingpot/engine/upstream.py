"""Installs and loads the parts of Melting Pot that need neither TensorFlow nor JAX.

They go into a folder that no installer looks in. In the environment itself, such a build would satisfy
a later `pip install dm-meltingpot`, which would then do nothing.
"""

import importlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import types
from functools import cache
from pathlib import Path
from typing import Any

from actors import InputError

# We load its modules one by one, and wrap its Lua, so the version is exact.
VERSION = "2.4.1"
# Named site-packages, so that nothing in it is taken for the user's own code.
FOLDER = Path(sys.prefix, "share", f"mindmeet-meltingpot-{VERSION}", "site-packages")
_DEPENDENCIES = (
    *("dmlab2d==1.0.2", "absl-py>=2,<3", "dm-env>=1.6,<3", "dm-tree>=0.1.9,<0.2", "immutabledict>=4,<5"),
    *("ml-collections>=1,<2", "numpy>=2,<3", "reactivex>=4,<7", "pillow>=10.1"),
)
# Upstream's build downloads the bots, unless a file of this name is in the temporary folder.
_ASSETS = "meltingpot-assets-2.3.0.tar.gz"


def install() -> Path:
    try:
        FOLDER.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER.parent) as scratch:
            target, empty = Path(scratch, "draft"), Path(scratch, "assets")
            (empty / "saved_models").mkdir(parents=True)
            with tarfile.open(Path(scratch, _ASSETS), "w:gz") as archive:
                archive.add(empty, "assets")
            _run_installer(target, *_DEPENDENCIES)
            # Without --no-cache, the installer would keep this build and hand it to a later, real install.
            _run_installer(target, "--no-deps", "--no-cache", f"dm-meltingpot=={VERSION}", TMPDIR=scratch)
            shutil.rmtree(FOLDER, ignore_errors=True)
            target.rename(FOLDER)
    except OSError as error:
        raise InputError(
            f"cannot install into {FOLDER.parent}: {error.strerror or error}. Use a virtual environment of your own."
        ) from None
    return FOLDER


def _run_installer(target: Path, *arguments: str, **environment: str) -> None:
    if uv := os.environ.get("UV") or shutil.which("uv"):
        command = [uv, "pip", "install", "--python", sys.executable, "--compile-bytecode"]
    else:
        command = [sys.executable, "-m", "pip", "install"]
        arguments = tuple("--no-cache-dir" if argument == "--no-cache" else argument for argument in arguments)
    command += ["--quiet", "--target", str(target), *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(
            f"Melting Pot could not be installed: {' '.join(done.stderr.split())[-500:]} It needs uv or pip, a "
            "package index, and Python 3.11 to 3.14 on Linux (glibc 2.35) or macOS 15."
        )


def is_installed() -> bool:
    return _package() is not None


def installed_package() -> Path:
    if not (package := _package()):
        raise InputError("Melting Pot is not installed. Install it with `mindmeet install meltingpot`.")
    return package


def module(name: str) -> Any:
    """Import one of upstream's modules, or of the packages installed with it."""
    _prepare()
    return importlib.import_module(name)


def _package() -> Path | None:
    """Return Melting Pot's folder, if any. The user's own comes first: it may have the trained bots."""
    for found in importlib.metadata.distributions(name="dm-meltingpot"):
        if found.version == VERSION and (path := Path(str(found.locate_file("meltingpot")))).is_dir():
            return path
    return FOLDER / "meltingpot" if FOLDER.is_dir() else None


@cache
def _prepare() -> None:
    """Make Melting Pot importable without running its `__init__`."""
    package = installed_package()
    if FOLDER.is_dir():
        sys.path.append(str(FOLDER))
    if "meltingpot" not in sys.modules:
        # Its own __init__ imports TensorFlow, JAX and OpenCV: 6 seconds and 800 MB in every worker.
        stub = types.ModuleType("meltingpot")
        stub.__path__ = [str(package)]
        stub.__dict__["__getattr__"] = _submodule
        sys.modules["meltingpot"] = stub


def _submodule(name: str) -> Any:
    """Import, for a user's own code, a submodule that the skipped `__init__` would have imported."""
    if name not in ("bot", "scenario", "substrate"):
        raise AttributeError(name)
    return importlib.import_module(f"meltingpot.{name}")
