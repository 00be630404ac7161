"""`mindmeet list`."""

from typing import Annotated

from simulator.cli.shared_flags import argument


def list_names(
    name: Annotated[str | None, argument("NAME", "A scenario, player or moderator, or `model`.")] = None, /
) -> None:
    """List the built-in names, or one's settings."""
    from simulator.cli.listing import details, overview

    print("\n".join(overview() if name is None else details(name)).rstrip())
