"""Every use of Flower's private modules, so that a change in them is met in one place."""

from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

__all__ = ["Run", "act_as_server"]

SERVER_NODE = 1


def act_as_server(run_id: int) -> None:
    """Let this process make `Message`s, which outside Flower's runtime has no identity."""
    TaskIdentity.run_id = TaskIdentity.task_id = run_id
    TaskIdentity.node_id = SERVER_NODE
