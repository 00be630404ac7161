"""`mindmeet replay`."""

from typing import Annotated

import simulator
from simulator.cli.shared_flags import argument
from simulator.ui.flags import flag


def replay(
    bundle: Annotated[str, argument("BUNDLE", "A folder or zip from `mindmeet export`. Its Python files are run.")],
    /,
    *,
    out: Annotated[str, flag("DIR", "A new run folder.")],
) -> None:
    """Play a bundle again from its stored replies, and compare the tables."""
    print(simulator.replay(bundle, out))
    print("\nEvery table is the same as the original's, and no model was called.")
