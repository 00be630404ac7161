"""`mindmeet install`."""

from typing import Annotated, Literal

from cyclopts import Parameter


def install(what: Annotated[Literal["meltingpot"], Parameter(help="What to install.")], /) -> None:
    """Install Melting Pot's engine, without TensorFlow."""
    from scenarios.meltingpot.engine.upstream import install

    print(f"Installed Melting Pot, without TensorFlow or the trained bots, in {install()}")
