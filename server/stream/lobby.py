"""The gRPC server of a deployment, with a seat for each user who is connected."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import TypeAlias, cast

import grpc

from airfed.common import stream
from airfed.common.kit import Kit, address
from airfed.common.stream import Farewell, Welcome, printable
from airfed.common.version import VERSION

log = logging.getLogger(__name__)

Inbox: TypeAlias = "SimpleQueue[tuple[Seat, bytes | None]]"
"""Gets a seat's reply, or None if the seat is lost first."""
CLOSING_S = 3


@dataclass(eq=False)
class Seat:
    """One life of one user's node. It ends with either of the two calls."""

    user: int
    node: int
    token: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)
    streaming: bool = False
    """Whether the token has been used."""
    owed_to: "Inbox | None" = None
    """Where the reply goes that the node is working on."""
    outbox: SimpleQueue[bytes | None] = field(default_factory=SimpleQueue)
    farewell: SimpleQueue[Farewell] = field(default_factory=SimpleQueue)


class Lobby:
    """It listens from its making until `close`. User k is the SuperLink's node `nodes[k]`."""

    def __init__(self, kit: Kit, listen: str, nodes: Sequence[int]) -> None:
        self.address, self.nodes = kit.stream_address, nodes
        self.last_loss_s = float("-inf")
        self._seats: dict[int, Seat] = {}
        self._last_word: Farewell | None = None
        self._lock = threading.Lock()
        calls: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            stream.ATTEND: grpc.unary_stream_rpc_method_handler(self._attend),
            stream.EXCHANGE: grpc.stream_stream_rpc_method_handler(self._exchange),
        }
        # Each seat holds two threads; the rest turn callers away.
        self._server = grpc.server(
            ThreadPoolExecutor(2 * len(nodes) + 8),
            [grpc.method_handlers_generic_handler(stream.SERVICE, calls)],
            options=stream.OPTIONS,
        )
        credentials = grpc.ssl_server_credentials(
            [(kit.key.encode(), kit.certificate.encode())],
            kit.authority.encode(),
            require_client_auth=True,
        )
        self._server.add_secure_port(address(listen, kit.stream_port), credentials)
        self._server.start()

    def seats(self) -> dict[int, Seat]:
        """By node."""
        with self._lock:
            return {seat.node: seat for seat in self._seats.values()}

    def send(self, seat: Seat, frame: bytes, inbox: Inbox) -> bool:
        """False if the seat cannot take a message now; otherwise `inbox` will hear of it."""
        with self._lock:
            if self._seats.get(seat.user) is not seat or seat.owed_to or not seat.streaming:
                return False
            seat.owed_to = inbox
        seat.outbox.put(frame)
        return True

    def dismiss(self, seat: Seat, farewell: Farewell) -> None:
        """Free the seat, and tell its client why, if that still listens."""
        with self._lock:
            if self._seats.get(seat.user) is not seat:
                return
            del self._seats[seat.user]
            self.last_loss_s = time.monotonic()
        if self._last_word is None:
            log.info("User %d is out: %s", seat.user, farewell.reason)
        self._deliver(seat, None)
        seat.farewell.put(farewell)
        seat.outbox.put(None)

    def close(self, farewell: Farewell | None) -> None:
        """Without a farewell, the clients wait for the server to come back."""
        with self._lock:
            self._last_word = farewell or Farewell(status="retry", reason="the server stopped.")
        seats = self.seats()
        for seat in seats.values():
            self.dismiss(seat, self._last_word)
        if farewell and len(seats) < len(self.nodes):
            time.sleep(CLOSING_S)  # A client that is between two attempts gets to hear it too.
        self._server.stop(CLOSING_S).wait()

    def _attend(self, version: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        user = self._user(context)
        if version != VERSION.encode():
            theirs = printable(version[:40].decode(errors="replace"))
            reason = f"it runs airfed {theirs}, and the server {VERSION}. Install the same version."
            log.info("User %d is refused: %s", user, reason)
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, reason)
        seat = Seat(user, self.nodes[user])
        with self._lock:
            if self._last_word:
                seat.farewell.put(self._last_word)
            elif self._seats.setdefault(user, seat) is not seat:
                context.abort(grpc.StatusCode.ALREADY_EXISTS, f"user {user} is already connected")
        self._dismiss_with(context, seat, "its connection was lost.")
        log.info("User %d has connected, and is starting its node.", user)
        yield Welcome(node=seat.node, time_s=time.time()).model_dump_json().encode()
        yield seat.farewell.get().model_dump_json().encode()

    def _exchange(self, replies: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        user, token = self._user(context), dict(context.invocation_metadata()).get(stream.TOKEN)
        with self._lock:
            seat = self._seats.get(user)
            if not seat or seat.streaming or not secrets.compare_digest(str(token), seat.token):
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is wrong or used")
            seat.streaming = True
        self._dismiss_with(context, seat, "its stream broke.")
        while (frame := seat.outbox.get()) is not None:
            yield frame
            if (reply := next(replies, None)) is None:
                return
            self._deliver(seat, reply)

    def _user(self, context: grpc.ServicerContext) -> int:
        """From the certificate, which TLS has checked against the deployment's authority."""
        (name,) = cast(list[bytes], context.auth_context()["x509_common_name"])
        if not (number := name.decode().removeprefix("user-")).isdecimal():
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "the kit is not a user's.")
        if int(number) >= len(self.nodes):
            context.abort(
                grpc.StatusCode.PERMISSION_DENIED,
                f"the kit is user {number}'s, and the run has users 0 to {len(self.nodes) - 1}.",
            )
        return int(number)

    def _dismiss_with(self, context: grpc.ServicerContext, seat: Seat, reason: str) -> None:
        def dismiss() -> None:
            self.dismiss(seat, Farewell(status="retry", reason=reason))

        if not context.add_callback(dismiss):
            dismiss()

    def _deliver(self, seat: Seat, reply: bytes | None) -> None:
        with self._lock:
            inbox, seat.owed_to = seat.owed_to, None
        if inbox:
            inbox.put((seat, reply))
