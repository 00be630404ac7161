"""Scenarios or players that share a prefix, and are made only when one is named."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import ModuleType


class Catalogue(ABC):
    """Many scenarios or players under one prefix. Register an instance under that prefix, with its slash.

    The first line of its docstring is shown by `mindmeet list`.

    Example:
        ```python
        class Pots(Catalogue):
            def names(self):
                return {"10": "A small pot.", "100": "A large pot."}

            def load(self, name, load_file):
                return type(f"pot/{name}", (Ultimatum,), {"pot": int(name)})


        SCENARIOS = {"pot/": Pots()}
        ```
    """

    @abstractmethod
    def names(self) -> Mapping[str, str]:
        """Return each name, without the prefix, and a line that describes it. Raises InputError if it cannot."""

    @abstractmethod
    def load(self, name: str, load_file: Callable[[str], ModuleType]) -> type:
        """Return a class whose `__name__` is the full name, prefix included, or raise InputError.

        If `name` holds a path, give the class a `_reference`: the full name that loads it again from any folder.

        Args:
            name: What the user wrote after the prefix.
            load_file: Runs one of the user's Python files, whose path is relative to the study.
        """
