"""Every use of Flower's private modules, so that a change in them is met in one place."""

import pkgutil
from collections.abc import Iterable

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

__all__ = ["Run", "act_as_server", "deactivate_node", "register_nodes", "run_installed_client_app"]

SERVER_NODE = 1


def act_as_server(run_id: int) -> None:
    """Let this process make `Message`s, which outside Flower's runtime has no identity."""
    TaskIdentity.run_id = TaskIdentity.task_id = run_id
    TaskIdentity.node_id = SERVER_NODE


def register_nodes(superlink: str, authority: str, public_keys: Iterable[str]) -> list[int]:
    """The node id of each key: what `flwr supernode register` does, without a process a key."""
    from flwr.proto.control_pb2 import RegisterNodeRequest
    from flwr.supercore.control import ControlHttpClient

    with ControlHttpClient.from_server_address(superlink, False, authority.encode(), []) as control:
        requests = (RegisterNodeRequest(public_key=key.encode()) for key in public_keys)
        return [control.RegisterNode(request).node_id for request in requests]


def deactivate_node(fleet: str, authority: str, key: EllipticCurvePrivateKey, node: int) -> None:
    """Sign off for a node that was killed, which is otherwise locked out for a minute."""
    from flwr.proto.fleet_pb2 import DeactivateNodeRequest
    from flwr.supernode.fleet_http_client import FleetHttpClient
    from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

    signer = NodeAuthHttpInterceptor(key, key.public_key())
    with FleetHttpClient.from_server_address(fleet, False, authority.encode(), [signer]) as client:
        client.DeactivateNode(DeactivateNodeRequest(node_id=node))


def run_installed_client_app(reference: str) -> None:
    """Be `flwr-clientapp`, but run the app `reference`, and never unpack the server's bundle."""
    from flwr.supernode.cli import flwr_clientapp
    from flwr.supernode.runtime import run_clientapp

    replacements = {
        "install_from_fab": lambda *_, **__: None,
        "get_load_client_app_fn": lambda **_: lambda *_: pkgutil.resolve_name(reference),
    }
    for name, replacement in replacements.items():
        # If Flower has moved it, stop here: its own loader would run the bundle.
        getattr(run_clientapp, name)
        setattr(run_clientapp, name, replacement)
    flwr_clientapp()
