"""A call over TLS through a proxy, both on loopback."""

import asyncio
import ssl

import pytest
import trustme
from aiohttp import web

from tests.conftest import KEY, ONE_MOVE, only
from tests.server import Server


class TunnelledServer(Server):
    """The scripted server over TLS, and a proxy to it that keeps all that it can read."""

    def __init__(self, authority):
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self._tls)
        self.overheard = b""
        super().__init__()

    async def _start(self):
        await super()._start()
        await web.TCPSite(self._runner, self._host, 0, ssl_context=self._tls).start()
        self._port = self._runner.addresses[1][1]
        self.secure_root = f"https://{self._host}:{self._port}"
        self._proxy = await asyncio.start_server(self._tunnel, self._host, 0)
        self.proxy = f"{self._host}:{self._proxy.sockets[0].getsockname()[1]}"

    async def _tunnel(self, from_client, to_client):
        connect = await from_client.readuntil(b"\r\n\r\n")
        self.overheard += connect
        from_server, to_server = await asyncio.open_connection(self._host, self._port)
        to_client.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(self._relay(from_client, to_server), self._relay(from_server, to_client))

    async def _relay(self, reader, writer):
        while data := await reader.read(1 << 16):
            self.overheard += data
            writer.write(data)
        writer.close()

    def close(self):
        self._loop.call_soon_threadsafe(self._proxy.close)
        super().close()


@pytest.fixture
def tunnelled(monkeypatch, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    monkeypatch.setenv("no_proxy", "")
    server = TunnelledServer(authority)
    yield server
    server.close()


@pytest.mark.parametrize("login", ["", "me:hunter2@"])
@pytest.mark.parametrize(("provider", "path"), [("openai", "/v1"), ("anthropic", "")])
def test_a_proxy_reads_no_key_and_no_other_header(play, tunnelled, monkeypatch, provider, path, login):
    monkeypatch.setenv("https_proxy", f"http://{login}{tunnelled.proxy}")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "Gateway-Auth: a-second-secret")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-ours")
    access = {"model.base_url": tunnelled.secure_root + path, "model.api_key_env": f"{provider.upper()}_API_KEY"}
    assert only(play(model=f"{provider}/scripted", players=["llm", "grim"], set=ONE_MOVE | access)).error is None
    (call,) = tunnelled.calls
    assert (call.headers["Authorization"], call.headers["Gateway-Auth"]) == (f"Bearer {KEY}", "a-second-secret")
    assert tunnelled.overheard.startswith(b"CONNECT 127.0.0.1:")
    assert (b"Proxy-Authorization: Basic" in tunnelled.overheard) == bool(login)
    assert not [secret for secret in (KEY, "a-second-secret", "org-ours") if secret.encode() in tunnelled.overheard]
