"""The gRPC server of a deployment, with a session for each user who is connected."""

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

from airfed.common.transport import service
from airfed.common.transport.kit import Kit, address
from airfed.common.transport.service import Connected, Disconnect, printable
from airfed.common.version import VERSION

log = logging.getLogger(__name__)

Inbox: TypeAlias = "SimpleQueue[tuple[Session, bytes | None]]"
"""Gets a session's reply, or None if the session is lost first."""
CLOSING_S = 3


@dataclass(eq=False)
class Session:
    """One life of one user's node. It ends with either of the two calls."""

    user: int
    node: int
    token: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)
    streaming: bool = False
    """Whether the token has been used."""
    owed_to: "Inbox | None" = None
    """Where the reply goes that the node is working on."""
    outbox: SimpleQueue[bytes | None] = field(default_factory=SimpleQueue)
    disconnect: SimpleQueue[Disconnect] = field(default_factory=SimpleQueue)


class SessionServer:
    """It listens from its making until `close`. User k is the SuperLink's node `nodes[k]`."""

    def __init__(self, kit: Kit, listen: str, nodes: Sequence[int]) -> None:
        self.address, self.nodes = kit.stream_address, nodes
        self.last_loss_s = float("-inf")
        self._sessions: dict[int, Session] = {}
        self._closing: Disconnect | None = None
        self._lock = threading.Lock()
        calls: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            service.CONNECT: grpc.unary_stream_rpc_method_handler(self._connect),
            service.EXCHANGE: grpc.stream_stream_rpc_method_handler(self._exchange),
        }
        # Each session holds two threads; the rest turn callers away.
        self._server = grpc.server(
            ThreadPoolExecutor(2 * len(nodes) + 8),
            [grpc.method_handlers_generic_handler(service.SERVICE, calls)],
            options=service.OPTIONS,
        )
        credentials = grpc.ssl_server_credentials(
            [(kit.key.encode(), kit.certificate.encode())],
            kit.authority.encode(),
            require_client_auth=True,
        )
        self._server.add_secure_port(address(listen, kit.stream_port), credentials)
        self._server.start()

    def sessions(self) -> dict[int, Session]:
        """By node."""
        with self._lock:
            return {session.node: session for session in self._sessions.values()}

    def send(self, session: Session, frame: bytes, inbox: Inbox) -> bool:
        """False if the session cannot take a message now; otherwise `inbox` will hear of it."""
        with self._lock:
            if (
                self._sessions.get(session.user) is not session
                or session.owed_to
                or not session.streaming
            ):
                return False
            session.owed_to = inbox
        session.outbox.put(frame)
        return True

    def dismiss(self, session: Session, disconnect: Disconnect) -> None:
        """Free the session, and tell its client why, if that still listens."""
        with self._lock:
            if self._sessions.get(session.user) is not session:
                return
            del self._sessions[session.user]
            self.last_loss_s = time.monotonic()
        if self._closing is None:
            log.info("User %d is out: %s", session.user, disconnect.reason)
        self._deliver(session, None)
        session.disconnect.put(disconnect)
        session.outbox.put(None)

    def close(self, disconnect: Disconnect | None) -> None:
        """Without a last message, the clients wait for the server to come back."""
        with self._lock:
            self._closing = disconnect or Disconnect(status="retry", reason="the server stopped.")
        sessions = self.sessions()
        for session in sessions.values():
            self.dismiss(session, self._closing)
        if disconnect and len(sessions) < len(self.nodes):
            time.sleep(CLOSING_S)  # A client that is between two attempts gets to hear it too.
        self._server.stop(CLOSING_S).wait()

    def _connect(self, version: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        user = self._user(context)
        if version != VERSION.encode():
            theirs = printable(version[:40].decode(errors="replace"))
            reason = f"it runs airfed {theirs}, and the server {VERSION}. Install the same version."
            log.info("User %d is refused: %s", user, reason)
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, reason)
        session = Session(user, self.nodes[user])
        with self._lock:
            if self._closing:
                session.disconnect.put(self._closing)
            elif self._sessions.setdefault(user, session) is not session:
                context.abort(grpc.StatusCode.ALREADY_EXISTS, f"user {user} is already connected")
        self._dismiss_with(context, session, "its connection was lost.")
        log.info("User %d has connected, and is starting its node.", user)
        yield Connected(node=session.node, time_s=time.time()).model_dump_json().encode()
        yield session.disconnect.get().model_dump_json().encode()

    def _exchange(self, replies: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        user, token = self._user(context), dict(context.invocation_metadata()).get(service.TOKEN)
        with self._lock:
            session = self._sessions.get(user)
            if (
                not session
                or session.streaming
                or not secrets.compare_digest(str(token), session.token)
            ):
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is wrong or used")
            session.streaming = True
        self._dismiss_with(context, session, "its stream broke.")
        while (frame := session.outbox.get()) is not None:
            yield frame
            if (reply := next(replies, None)) is None:
                return
            self._deliver(session, reply)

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

    def _dismiss_with(self, context: grpc.ServicerContext, session: Session, reason: str) -> None:
        def dismiss() -> None:
            self.dismiss(session, Disconnect(status="retry", reason=reason))

        if not context.add_callback(dismiss):
            dismiss()

    def _deliver(self, session: Session, reply: bytes | None) -> None:
        with self._lock:
            inbox, session.owed_to = session.owed_to, None
        if inbox:
            inbox.put((session, reply))
