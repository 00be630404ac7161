"""Finding an episode by the start of its id."""

import pyarrow.compute as pc

from actors.errors import InputError, unknown
from simulator.results.results import Results


def matching(results: Results, start: str | None) -> list[int]:
    """The position of that one episode or, given none, of all."""
    ids = results.episodes["episode"]
    if not len(ids):
        raise InputError(f"{results.folder} holds no finished episode yet.")
    matches: list[int] = pc.indices_nonzero(pc.starts_with(ids, (start or "").lower())).to_pylist()
    if not matches:
        raise InputError(f"in {results.folder}: {unknown('episode', start or '', ids.slice(0, 1000).to_pylist())}")
    if start and len(matches) > 1:
        raise InputError(f"{len(matches)} episodes start with {start!r}. Give more of the id.")
    return matches
