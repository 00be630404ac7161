"""Sends JSON through aiohttp, with the address and the headers that a provider's SDK has worked out.

An SDK's own request and response layers take several times the CPU of the HTTP client beneath them.
"""

import json
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp
import httpx2
import msgspec
from yarl import URL

from actors.models.config import ModelConfig
from actors.models.http_errors import safe_excerpt
from actors.models.provider import NoReplyError, TransientError

CONNECT_SECONDS = 10
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
# The SDKs' own setting. Servers commonly close a connection that is idle for longer.
_KEEP_ALIVE_SECONDS = 5


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    # The decoded JSON, or the text of an error that is not JSON.
    body: Any


class JsonClient:
    def __init__(self, config: ModelConfig, base_url: httpx2.URL, sdk_headers: Mapping[str, object]) -> None:
        self._config = config
        self._base = URL(str(base_url))
        # The x-stainless headers describe the user's machine. A user and password in the address replace the key.
        unsent = ("x-stainless-", "authorization") if base_url.userinfo else ("x-stainless-",)
        # Of two names that differ only in case, the later is the user's own.
        latest = {name.lower(): (name, value) for name, value in sdk_headers.items() if isinstance(value, str)}
        self._headers = dict(header for name, header in latest.items() if not name.startswith(unsent))
        self._urls: dict[str, URL] = {}
        self._session: aiohttp.ClientSession | None = None

    async def send(self, route: str, body: Mapping[str, Any] | None = None) -> HttpResponse:
        """POST the body, or GET without one.

        Raises TransientError if the request was never sent, and NoReplyError if no usable response came.
        """
        self._session = self._session or self._open()
        if route not in self._urls:
            self._urls[route] = (self._base / route).with_query(self._base.query)
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        try:
            # Never the session's headers: aiohttp copies those into a proxy's CONNECT, which is sent before TLS begins.
            async with self._session.request(method, self._urls[route], data=data, headers=self._headers) as response:
                content = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            text = f"no reply from {self._config.server}: {str(error) or type(error).__name__}"
            error_class = TransientError if isinstance(error, _NEVER_SENT) else NoReplyError
            raise error_class(safe_excerpt(self._config, text)) from None
        try:
            decoded = json.loads(content)  # msgspec's own parser refuses a lone surrogate.
        except (ValueError, RecursionError):
            if response.status < 300:
                raise NoReplyError("the server's response is not JSON") from None
            decoded = content.decode(errors="replace").strip()
        return HttpResponse(response.status, response.headers, decoded)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        seconds = self._config.timeout
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=httpx2.create_ssl_context(), keepalive_timeout=_KEEP_ALIVE_SECONDS
            ),
            proxy=_proxy_for(self._base),
            timeout=aiohttp.ClientTimeout(sock_connect=min(seconds, CONNECT_SECONDS), sock_read=seconds),
        )


def _proxy_for(url: URL) -> str | None:
    """Return the environment's proxy. aiohttp's `trust_env` would look it up in a thread for every call."""
    proxies, host = urllib.request.getproxies(), (url.host or "").lower()
    for entry in proxies.get("no", "").lower().split(","):
        exempt = entry.strip().rpartition("://")[2].partition("/")[0].lstrip("*.")
        if entry.strip() == "*" or any(f".{name}".endswith(f".{exempt}") for name in (host, f"{host}:{url.port}")):
            return None
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"
