"""Encoding, corrupting and voting on the signs of 11 users, on one core, with default settings.

The peer is the same job in plain NumPy, without the dither, the packing and the weights.
"""

import numpy as np

from airfed.benchmarks.timing import best_s
from airfed.common.link import LinkState
from airfed.common.scenario import load_scenario
from airfed.server.rule import RoundFacts
from airfed.server.strategies import MajorityVote

USERS, SIZES = 11, (10**4, 10**6, 10**7)
LINK = LinkState.known(0.9)


def compare(size: int) -> dict[str, object]:
    rng, vote = np.random.default_rng(0), MajorityVote(load_scenario("default", {"users": USERS}))
    gradient, link = rng.standard_normal(size, np.float32), vote.exchange.link
    vote.begin(1, RoundFacts(reliability=dict.fromkeys(range(USERS), 1 - 2 * LINK.ber)))

    def ours() -> object:
        signals = {user: link.send(gradient, LINK, rng) for user in range(USERS)}
        return vote.step(1, gradient, {user: link.decode(signals[user]) for user in signals})

    def plain() -> object:
        flips = (np.where(rng.random(size, np.float32) < LINK.ber, -1, 1) for _ in range(USERS))
        return np.sign(sum(np.sign(gradient) * flip for flip in flips))

    seconds, peer = best_s(ours), best_s(plain)
    return {"signs a user": size, "airfed, s": seconds, "NumPy, s": peer, "ratio": peer / seconds}


def measure() -> list[dict[str, object]]:
    return [compare(size) for size in SIZES]
