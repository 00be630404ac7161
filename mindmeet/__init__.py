"""The whole public API under one name. Each part is imported when it is first used.

Example:
    ```python
    import mindmeet

    results = mindmeet.run(mindmeet.Study(scenario="stag-hunt", players="random"), "runs/stag")
    ```
"""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from actors import *  # noqa: F403
    from actors.answers import *  # noqa: F403
    from actors.models import *  # noqa: F403
    from actors.planning import *  # noqa: F403
    from actors.players import *  # noqa: F403
    from scenarios import *  # noqa: F403
    from scenarios.libraries import *  # noqa: F403
    from scenarios.matrix import *  # noqa: F403
    from scenarios.mechanisms import *  # noqa: F403
    from simulator import *  # noqa: F403

_MODULES = (
    "simulator",
    "scenarios",
    "actors",
    "actors.answers",
    "actors.models",
    "actors.planning",
    "actors.players",
    "scenarios.matrix",
    "scenarios.mechanisms",
    "scenarios.libraries",
)


def __getattr__(name: str) -> object:
    if name == "__all__":
        return __dir__()
    for module in map(_importlib.import_module, _MODULES):
        if name in module.__all__:
            return getattr(module, name)
    raise AttributeError(f"module 'mindmeet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({name for module in map(_importlib.import_module, _MODULES) for name in module.__all__})
