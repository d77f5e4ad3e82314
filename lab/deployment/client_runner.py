"""A device of a deployment: it keeps a node at the server's service until the run has ended."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from subprocess import Popen

import grpc
import httpx

from airfed.client.deployment.device_config import DeviceConfig
from airfed.common.errors import BadInput, RunFailed
from airfed.common.transport import service
from airfed.common.transport.kit import Kit
from airfed.common.transport.service import Connected, Disconnect, printable
from airfed.common.version import VERSION
from airfed.lab.deployment.credentials import private_key
from airfed.lab.deployment.supernode import supernode
from airfed.lab.engines.flower import CLIENT_APP, private_home
from airfed.lab.output.console import err

RETRY_S = 1.0
TWIN_S = 2 * (service.PING_S + service.PING_TIMEOUT_S)
"""By then the server has noticed if the other holder of the kit is this one's dead forerunner."""
MOST_RESTARTS = 5
STEADY_S = 120
"""A node that has lasted this long starts the count of restarts anew."""
AHEAD_S, BEHIND_S = 4, 295
"""Flower refuses a node whose clock is 5 s ahead or 305 s behind."""


def run_client(site: DeviceConfig, wait_s: float, client_app: str = CLIENT_APP) -> Disconnect:
    """How the run ended. Raises RunFailed once the server has been away for `wait_s`."""
    kit = Kit.read(site.kit, "client")
    private_key(kit, site.kit)
    restarts, said = 0, ""
    heard_s = free_s = time.monotonic()
    with private_home() as home:
        while True:
            began_s = time.monotonic()
            try:
                disconnect = _one_session(kit, site, client_app, home / "flower.log")
            except grpc.RpcError as error:
                cause = _cause(error, kit)
                if error.code() != grpc.StatusCode.ALREADY_EXISTS:
                    free_s = time.monotonic()
                elif time.monotonic() - free_s > TWIN_S:
                    raise BadInput(f"{kit.stream_address} refuses this client: {cause}") from None
                if time.monotonic() - heard_s > wait_s:
                    reason = f"Gave up on {kit.stream_address} after {wait_s:g} s (--wait): {cause}"
                    raise RunFailed(reason) from None
                if cause != said:
                    err.print(f"Waiting for {kit.stream_address}: {(said := cause)}")
            else:
                heard_s, free_s, said = time.monotonic(), time.monotonic(), ""
                if disconnect is None:
                    err.print(f"The connection to {kit.stream_address} was lost.")
                    continue
                reason = printable(disconnect.reason)
                if disconnect.status == "refused":
                    raise BadInput(f"{kit.stream_address} refuses user {kit.user}: {reason}")
                if disconnect.status != "retry":
                    return Disconnect(status=disconnect.status, reason=reason)
                restarts = 1 if heard_s - began_s > STEADY_S else restarts + 1
                if restarts > MOST_RESTARTS:
                    raise RunFailed(
                        f"Gave up on {kit.stream_address} after {MOST_RESTARTS} restarts: {reason}"
                    )
                err.print(f"Restart {restarts} of {MOST_RESTARTS}: {reason}")
            time.sleep(RETRY_S)


def _one_session(
    kit: Kit, site: DeviceConfig, client_app: str, log_file: Path
) -> Disconnect | None:
    """None if the connection is lost. Raises grpc.RpcError if the server gives no session."""
    with service.open_channel(kit) as channel:
        connect: grpc.UnaryStreamMultiCallable[bytes, bytes]
        connect = channel.unary_stream(service.method(service.CONNECT))
        asked_s, call = time.time(), connect(VERSION.encode())
        welcome = Connected.model_validate_json(next(call))
        check_clock(asked_s, time.time(), welcome.time_s, kit.host)
        err.print(f"Connected to {kit.host} as user {kit.user}.")
        stopped = threading.Event()

        def watch(supervisor: Popen[bytes]) -> None:
            supervisor.wait()
            stopped.set()
            call.cancel()

        try:
            with supernode(site, welcome.node, client_app, log_file) as supervisor:
                threading.Thread(target=watch, args=(supervisor,), daemon=True).start()
                with suppress(grpc.RpcError):
                    return Disconnect.model_validate_json(next(call))
                if not stopped.is_set():
                    return None
            last_words = " ".join(log_file.read_text(errors="replace")[-400:].split())
            reason = f"the SuperNode stopped: {last_words}"
        except httpx.TransportError as error:
            reason = f"{kit.fleet_address} does not answer ({error}). Check that the port is open."
    return Disconnect(status="retry", reason=reason)


def check_clock(before_s: float, after_s: float, server_s: float, host: str) -> None:
    """The server read its clock between this machine's two readings."""
    if (ahead := before_s - server_s) > AHEAD_S:
        fault = f"{ahead:.0f} s ahead of"
    elif (behind := server_s - after_s) > BEHIND_S:
        fault = f"{behind:.0f} s behind"
    else:
        return
    raise BadInput(f"This machine's clock is {fault} that of {host}. Set both by NTP.")


def _cause(error: grpc.RpcError, kit: Kit) -> str:
    """Why there is no session, if waiting may help. Otherwise raises BadInput."""
    details = printable(str(error.details()))
    if error.code() in {grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.PERMISSION_DENIED}:
        raise BadInput(f"{kit.stream_address} refuses user {kit.user}: {details}") from None
    if error.code() == grpc.StatusCode.ALREADY_EXISTS:
        return f"another client is connected as user {kit.user}. Give each device its own kit."
    if "hostname verification" in details.lower():
        raise BadInput(
            f"The certificate of {kit.stream_address} was made for another host name. "
            f"Provision again with --host {kit.host}."
        ) from None
    if "CERTIFICATE_VERIFY_FAILED" in details:
        raise BadInput(
            f"The certificate of {kit.stream_address} does not fit this kit. Use kits from one "
            "`airfed provision` on both machines, and check this machine's date."
        ) from None
    if "resolving" in details or "lookup failed" in details:
        return f"the host name {kit.host} is unknown here. Check DNS, or provision's --host."
    if "refused" in details:
        return "nothing listens there. Is `airfed server` running?"
    return (
        f"no answer. Check the host name, and that ports {kit.port} and {kit.stream_port} are open."
    )
