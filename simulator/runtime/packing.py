"""Packing actors for other processes. The user's code travels by value, so no worker needs to import it."""

import sys
from collections.abc import Callable, Mapping

import cloudpickle

from actors.errors import InputError
from actors.runtime.host import Host
from simulator.study.user_files import is_user_module


def pack(hosts: Mapping[str, Callable[[], Host]]) -> dict[str, bytes]:
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if is_user_module(module) and module.__name__ == name and name not in already
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        packed = {build: cloudpickle.dumps(build) for build in set(hosts.values())}
    except Exception as error:  # Pickling runs the user's objects' own code, which may raise anything.
        raise InputError(
            f"your code uses something that cannot be sent to a Ray actor ({error}). "
            "Create it inside a method instead, or use the inline runtime."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return {address: packed[build] for address, build in hosts.items()}
