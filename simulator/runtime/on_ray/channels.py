"""Carries batches of messages between Ray actors.

A Ray call costs about a millisecond of CPU, so batches go over a TCP connection of our own. Its address and its secret
are fetched through Ray, and so only by someone whom the cluster trusts. Where a firewall lets nothing but Ray through,
or Ray's traffic is encrypted, each batch is a Ray call.
"""

import asyncio
import contextlib
import os
import secrets
import socket
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
import ray
from ray.exceptions import RayError, RayTaskError

from simulator.runtime.workers.actor import Batch, Outbox, PeerLostError

_SECRET_BYTES = 32
_LENGTH_BYTES = 8
_SECONDS_TO_CONNECT = 5
_SECONDS_BEFORE_PROBE = 30
_BUFFER_BYTES = 1 << 22
_ACCEPTED = b"+"
_encode_batch = msgspec.msgpack.Encoder().encode
_decode_batch = msgspec.msgpack.Decoder(Batch).decode

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class ChannelServer(ABC):
    """The base of a Ray actor that takes batches from anyone, and sends its own to its owner."""

    def __init__(self) -> None:
        self._to_owner = Outbox()
        self._secret = secrets.token_bytes(_SECRET_BYTES)
        self._server: asyncio.Future[asyncio.Server] | None = None

    @abstractmethod
    async def deliver(self, batch: Batch) -> None:
        """Handle a batch."""

    async def collect(self) -> Batch:
        """Return the next batch to an owner that has no connection, and so keeps such a call open."""
        return await self._to_owner.take()

    async def socket_address(self) -> tuple[str, int, bytes]:
        """Return the host, the port and the secret. It listens only where Ray does."""
        host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        self._server = self._server or asyncio.ensure_future(
            asyncio.start_server(self._serve, host, 0, limit=_BUFFER_BYTES)
        )
        return host, (await self._server).sockets[0].getsockname()[1], self._secret

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as stack:
            stack.callback(writer.close)
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                if not secrets.compare_digest(await reader.readexactly(_SECRET_BYTES), self._secret):
                    return
            writer.write(_ACCEPTED)
            while True:
                if batch := await _read(reader):
                    await self.deliver(batch)
                else:  # An empty batch is the owner's request for ours.
                    stack.callback(asyncio.Task(self._send_to_owner(writer)).cancel)

    async def _send_to_owner(self, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            await self._to_owner.pump(partial(_write, writer))


class ActorChannel:
    """One process's connection to a `ChannelServer`. Its methods raise PeerLostError once that is gone."""

    def __init__(self, address: str, actor: Any) -> None:
        """`actor` is a Ray handle, or None for an actor that no longer exists."""
        self._address = address
        self._actor = actor
        self._streams: asyncio.Task[Streams | None] | None = None

    async def transmit(self, batch: Batch) -> None:
        try:
            if streams := await self.open():
                await _write(streams[1], batch)
            else:
                await await_actor(self._address, self._actor.deliver.remote(batch))
        except OSError as error:
            raise PeerLostError(self._address) from error

    async def listen(self, deliver: Callable[[Batch], Awaitable[None]]) -> None:
        """Pass on every batch that the actor sends to its owner."""
        if streams := await self.open():
            await self.transmit([])
        while True:
            try:
                batch = await (
                    _read(streams[0]) if streams else await_actor(self._address, self._actor.collect.remote())
                )
            except (OSError, EOFError) as error:
                raise PeerLostError(self._address) from error
            await deliver(batch)

    async def open(self) -> Streams | None:
        """Connect, the first time. Return None if batches have to go as Ray calls."""
        self._streams = self._streams or asyncio.Task(self._connect())
        return self._streams.result() if self._streams.done() else await asyncio.shield(self._streams)

    def close(self) -> None:
        if self._streams and not self._streams.cancel():
            with contextlib.suppress(PeerLostError, asyncio.CancelledError):
                if streams := self._streams.result():
                    streams[1].transport.abort()

    async def _connect(self) -> Streams | None:
        if self._actor is None:
            raise PeerLostError(self._address)
        if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
            return None
        # A RuntimeError is the actor's own failure to listen.
        with contextlib.suppress(OSError, EOFError, RuntimeError):
            host, port, secret = await await_actor(self._address, self._actor.socket_address.remote())
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                reader, writer = await asyncio.open_connection(host, port, limit=_BUFFER_BYTES)
                _keep_alive(writer.get_extra_info("socket"))
                writer.write(secret)
                if await reader.readexactly(len(_ACCEPTED)) == _ACCEPTED:
                    return reader, writer
        return None


async def await_actor(address: str, call: Any) -> Any:
    """Await a Ray call. Raises RuntimeError if it raised, and PeerLostError if its actor is gone."""
    try:
        return await call
    except RayTaskError as error:
        raise RuntimeError(f"in {address}: {type(error.cause).__name__}: {error.cause}") from None
    except RayError as error:
        raise PeerLostError(address) from error


def _keep_alive(connection: socket.socket) -> None:
    """Probe an idle connection, or a firewall would drop it while a model loads or a person thinks."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _SECONDS_BEFORE_PROBE)


async def _write(writer: asyncio.StreamWriter, batch: Batch) -> None:
    if writer.is_closing():
        raise ConnectionResetError
    encoded = _encode_batch(batch)
    writer.write(len(encoded).to_bytes(_LENGTH_BYTES) + encoded)
    await writer.drain()


async def _read(reader: asyncio.StreamReader) -> Batch:
    length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
    return _decode_batch(await reader.readexactly(length))
