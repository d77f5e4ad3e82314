"""What a Grid can do about the nodes that want to join."""

from flwr.serverapp import Grid


class Admission:
    """The defaults are those of a Grid that starts its own nodes."""

    devices_can_return = False
    """Whether a refused device can be put right while the others wait."""

    @property
    def advice(self) -> str:
        """For when too few have joined."""
        return ""

    def check_identity(self, node: int, user: int) -> None:
        """Raises ValueError if the node is not the user that it claims to be."""

    def dismiss(self, node: int, reason: str, *, retry: bool) -> bool:
        """Send a node away. False if this Grid cannot."""
        return False


def admission_of(grid: Grid) -> Admission:
    return grid if isinstance(grid, Admission) else Admission()
