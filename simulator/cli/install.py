"""`mindmeet install`."""

import argparse

from scenarios.meltingpot.engine.install import install


def command(_: argparse.Namespace) -> int:
    print(f"Installed Melting Pot, without TensorFlow or the trained bots, in {install()}")
    return 0
