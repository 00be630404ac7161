"""The files and environment that an actor needs from the driver. Other nodes get copies."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from actors.base.errors import PACKAGES, InputError, is_user_file
from actors.models import network, weights
from actors.models.config import ModelConfig

_MAX_BYTES = 256 << 20
_SDK_VARIABLES = ("OPENAI_", "ANTHROPIC_")
_ENGINE_VARIABLES = ("HF_", "XDG_CACHE_HOME", "LLAMA_ARG_THREADS")
# In a worker on another node: the folder under which the driver's files have their own paths.
_mirror: Path | None = None


@dataclass(frozen=True)
class WorkerEnvironment:
    cwd: str | None = None
    path: list[str] = field(default_factory=list)
    # Set for a gateway, in place of what its node has.
    server_environment: Mapping[str, str] | None = field(default=None, repr=False)
    # Set for another node. A folder maps to None.
    files: Mapping[str, bytes | None] | None = None
    code_digest: str | None = None
    # Added to what its node has.
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    # For a gateway: the certificates that the driver was told to trust. Their file may be on no other node.
    certificates: bytes | None = field(default=None, repr=False)

    def enter(self, scratch: Path) -> None:
        """Apply this to the current process, unpacking any files under `scratch`."""
        if self.code_digest and self.code_digest != _code_digest():
            raise RuntimeError("its mindmeet differs from the driver's. Install the same one on every node")
        if self.server_environment is not None:
            # A node keeps its own proxy, which it may need, unless the driver has one.
            has_proxy = any(map(_is_about_proxies, self.server_environment))
            for name in list(os.environ):
                if name.startswith(_SDK_VARIABLES) or (has_proxy and _is_about_proxies(name)):
                    del os.environ[name]
            os.environ.update(self.server_environment)
        if self.certificates:
            with tempfile.NamedTemporaryFile(dir=scratch, suffix=".pem", delete=False) as file:
                file.write(self.certificates)
            for name in network.CERTIFICATE_VARIABLES:
                os.environ.pop(name, None)
            os.environ["REQUESTS_CA_BUNDLE"] = file.name  # Unlike SSL_CERT_FILE, it leaves the system's trusted too.
        os.environ.update(self.environment)
        if self.files is not None:
            global _mirror
            _mirror = _unpack(self.files, scratch / "files")
            sys.path += [str(local_path(entry)) for entry in self.path]
        elif self.path:
            sys.path[:] = self.path
        if self.cwd:
            os.chdir(local_path(self.cwd))


class FileBundle:
    def __init__(self, declared: Collection[Path], sources: Callable[[], Iterable[Path]] = tuple) -> None:
        """`declared` are the files and folders that settings name."""
        self._declared = declared
        self._sources = sources
        self._cwd = str(Path.cwd())
        self._path = [str(Path(entry).resolve()) for entry in sys.path]

    def for_driver_node(self, environment: Mapping[str, str]) -> WorkerEnvironment:
        return WorkerEnvironment(self._cwd, self._path, environment=environment)

    def for_gateway(self, environment: Mapping[str, str], is_remote: bool) -> WorkerEnvironment:
        digest = _code_digest() if is_remote else None
        return WorkerEnvironment(server_environment=environment, code_digest=digest, certificates=_certificates())

    def for_other_node(self) -> WorkerEnvironment:
        files = {str(path): None if path.is_dir() else path.read_bytes() for path in self._all_paths()}
        path = [entry for entry in self._path if is_user_file(entry + os.sep)]
        return WorkerEnvironment(self._cwd, path, files=files | {self._cwd: None}, code_digest=_code_digest())

    def check_size(self) -> None:
        sizes = {path: path.stat().st_size for path in self._all_paths()}
        if sum(sizes.values()) > _MAX_BYTES:
            raise InputError(
                f"the study's files must be copied to every node, and pass {_MAX_BYTES >> 20} MB; the largest is "
                f"{max(sizes, key=sizes.__getitem__)}. Put large data on each node, and name it in a `str` setting."
            )

    def _all_paths(self) -> list[Path]:
        found = [*self._declared, *self._sources()]
        for path in found:
            if path.is_dir():  # The same files that count towards an episode's id.
                found += [child for child in path.iterdir() if child.exists() and child.name[0] != "."]
        return found


def server_environment(models: Iterable[ModelConfig]) -> dict[str, str]:
    """Return the keys and SDK variables of the providers in use, and the proxy to reach them by."""
    served = [config for config in models if not config.has_weights]
    prefixes = tuple(f"{config.provider.upper()}_" for config in served)
    named = {config.key_variable for config in served} | set(filter(_is_about_proxies, os.environ))
    return {name: value for name, value in os.environ.items() if name in named or name.startswith(prefixes)}


def _is_about_proxies(variable: str) -> bool:
    return variable.lower() in network.PROXY_VARIABLES


def _certificates() -> bytes | None:
    if not (path := network.certificates()):
        return None
    files = [file for file in sorted(path.iterdir()) if file.is_file()] if path.is_dir() else [path]
    return b"\n".join(file.read_bytes() for file in files)


def engine_environment() -> dict[str, str]:
    """Return where the driver keeps models, and its Hugging Face token, from HF_TOKEN or `hf auth login`."""
    named = {name: value for name, value in os.environ.items() if name.startswith(_ENGINE_VARIABLES)}
    with weights.hub_errors("") as hub:
        return named | ({"HF_TOKEN": token} if (token := hub.get_token()) else {})


def local_path(driver_path: str) -> Path:
    """Return where this node keeps a file of the driver's."""
    path = Path(driver_path)
    return _mirror / path.relative_to(path.anchor) if _mirror else path


def _unpack(files: Mapping[str, bytes | None], root: Path) -> Path:
    """Write the files under `root`, and return it. Of a node's actors, the first to finish wins."""
    if not root.exists():
        draft = Path(tempfile.mkdtemp(dir=root.parent))
        for name, content in files.items():
            path = draft / Path(name).relative_to(Path(name).anchor)
            (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
            if content is not None:
                path.write_bytes(content)
        try:
            draft.rename(root)
        except OSError:
            shutil.rmtree(draft)
    return root


@cache
def _code_digest() -> str:
    """Hash mindmeet's source, since two versions playing under one episode id would give wrong results."""
    root, digest = Path(__file__).parents[3], hashlib.sha256()
    for path in sorted(path for package in PACKAGES for path in (root / package).rglob("*")):
        if path.suffix in (".py", ".jinja", ".toml", ".lua"):
            digest.update(path.read_bytes())
    return digest.hexdigest()
