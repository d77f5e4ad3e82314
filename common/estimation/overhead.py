"""The estimation paper's counts of symbols and operations, equations (33) to (39)."""

FILTERS = 128
UNITS = 1024
"""These two are the paper's sizes."""
PRINTED_WEIGHTS = 3 * (3 * FILTERS * 9) + FILTERS * 9 * UNITS // 2
"""The paper's P: it feeds the dense layer 3x3 features, halves it, and omits the output layer."""


def channelnet_weights(rx: int, tx: int, filters: int = FILTERS, units: int = UNITS) -> int:
    """The weights of the network as the paper describes it."""
    convolutions = 9 * filters * (3 + 2 * filters) + 3 * filters
    normalization = 3 * 2 * filters
    return (
        convolutions + normalization + (filters * rx * tx + 1) * units + (units + 1) * 2 * rx * tx
    )


def centralized_symbols(rx: int, tx: int, samples: int, pilots: int | None = None) -> int:
    """(33): three planes of input and two of label a sample. For a RIS, rx is 1 + its elements."""
    return (3 * rx * (pilots or tx) + 2 * rx * tx) * samples


def federated_symbols(weights: int, rounds: int, users: int) -> int:
    """(34): every user sends a gradient and is sent the model, in every round."""
    return 2 * weights * rounds * users


def operations(entries: int) -> dict[str, int]:
    """The paper's orders of cost for one estimate of a channel with so many entries."""
    return {"channelnet": 31 * FILTERS**2 * entries, "ls": entries**2, "mmse": entries**3}
