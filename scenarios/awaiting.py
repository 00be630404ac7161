"""A forgotten `await` would skip the talk and still give a result, so it is caught."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Coroutine[Any, Any, Any]])


def must_be_awaited(method: Method) -> Method:
    @functools.wraps(method)
    def tracked(self: Any, *arguments: Any, **options: Any) -> Coroutine[Any, Any, Any]:
        async def started() -> Any:
            del self._floor.unawaited[call]
            return await method(self, *arguments, **options)

        call = started()
        self._floor.unawaited[call] = method.__qualname__.lower()
        return call

    return cast(Method, tracked)
