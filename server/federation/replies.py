"""Checking what devices send, before any of it can reach the model.

These checks stop what no honest device can send. A lie within their bounds passes.
"""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from flwr.app import Array, ArrayRecord, Error, Message, MetricRecord, RecordDict
from pydantic import TypeAdapter

from airfed.common.arrays import Arrays, Complex
from airfed.common.link import LinkState, Signal
from airfed.common.link.encoders import Encoder
from airfed.common.plugins import is_plugin
from airfed.common.protocol import messages
from airfed.common.protocol.messages import Update, read
from airfed.common.scenario import Scenario
from airfed.common.tasks.base import Description, Sums
from airfed.common.transport.service import printable
from airfed.common.units import from_db

log = logging.getLogger(__name__)

Content = TypeVar("Content")
MALFORMED = 104
LARGEST_VALUE = 1e12
LARGEST_SAMPLE = 2**22
MOST_SAMPLES = 10**9
MOST_ENTRIES = 1000
"""Of a record of scores or statistics."""
MARGIN = 10
"""By this much an update may exceed what clipping and the channel's noise allow."""
DESCRIPTION = TypeAdapter(Description)
COVARIANCE = re.compile(r"(rx|tx)(\d+)|full")


class AbsurdScore(ValueError):
    """If every device sends such a score or gradient, the model has diverged."""


def validate_replies(
    replies: Mapping[int, Message], parse: Callable[[int, RecordDict], Content]
) -> tuple[dict[int, Content], dict[int, Error]]:
    """By user: what `parse` makes of the good replies, and what is wrong with the others."""
    usable, faults = {}, {}
    for user, reply in replies.items():
        if reply.has_error():
            faults[user] = Error(reply.error.code, printable(str(reply.error.reason)))
            continue
        try:
            usable[user] = parse(user, reply.content)
        except (ValueError, OverflowError) as error:
            code = messages.NOT_FINITE if isinstance(error, AbsurdScore) else MALFORMED
            faults[user] = Error(code, printable(f"its reply was refused: {error}"))
    for user, what in dict(_odd_ones({user: replies[user] for user in usable})).items():
        del usable[user]
        faults[user] = Error(MALFORMED, printable(f"its {what} is unlike the other users'"))
    for user, fault in faults.items():
        log.info("User %d is left out of this round: %s", user, fault.reason)
    return usable, faults


def read_description(text: str) -> Description:
    """The server builds the model for this shape, and prints the origin."""
    description = DESCRIPTION.validate_json(text)
    shape = description.shape
    if not (0 < len(shape) <= 8 and min(shape) > 0 and math.prod(shape) <= LARGEST_SAMPLE):
        raise ValueError(f"its samples have the shape {shape[:8]}.")
    if not 0 < description.samples <= MOST_SAMPLES or len(description.digest) > 128:
        raise ValueError("the description of its data is absurd.")
    return replace(description, origin=printable(description.origin))


def read_signal(content: RecordDict, round_: int, size: int, encoder: Encoder) -> Signal:
    update = read(Update, content)
    if update.round != round_:
        raise ValueError(f"an update for round {update.round}")
    signal = update.signal(size, encoder.width)
    if not max(_peak(signal), 1.0) * max(abs(signal.scale or 0), 1) < LARGEST_VALUE:
        raise AbsurdScore("values that are not finite, or absurdly large")
    return signal


def check_plausible(signal: Signal, scenario: Scenario, link: LinkState) -> None:
    """Raises ValueError for more than a clipped gradient can become on the scenario's uplink."""
    uplink, clip = scenario.uplink, scenario.training.clip_norm or math.inf
    if is_plugin(uplink.encoder) or is_plugin(uplink.channel):
        return
    gain = (
        (1 + abs(link.amplitude)) / link.estimated_amplitude
        if math.isfinite(link.estimated_amplitude)
        else 1
    )
    gain = max(gain, from_db(-uplink.snr_db / 2) if uplink.channel == "awgn" else 0, 1)
    if signal.width == 1:
        limit = 1.001 * (gain if uplink.channel == "aircomp" else 1)
        heavy = signal.soft is not None and np.abs(signal.soft).max() > limit
        if heavy or signal.scale is not None or signal.offset is not None:
            raise ValueError("a vote that weighs more than one")
        return
    if signal.scale is None and not signal.is_float:
        raise ValueError("levels without a scale")
    # With a scale, the payload has a mean square of 1 before the channel.
    peak = clip if signal.scale is None else math.sqrt(signal.size) * gain
    scalars = max(abs(signal.scale or 0), abs(signal.offset or 0))
    if scalars > MARGIN * clip or _peak(signal) > MARGIN * peak:
        raise ValueError("values far beyond training.clip_norm")


def read_sums(content: RecordDict, score: Callable[[Sums], float] | None = None) -> Sums:
    """`score` is the task's, which must be able to read them."""
    record = content.get(messages.SUMS)
    if not isinstance(record, MetricRecord) or len(record) > MOST_ENTRIES:
        raise ValueError("no scores")
    sums = {name: float(value) for name, value in record.items() if not isinstance(value, list)}
    if len(sums) < len(record) or not all(len(name) < 80 and name.isprintable() for name in sums):
        raise ValueError("scores that are no named numbers")
    if not (1 <= sums.get("count", 0) <= MOST_SAMPLES and min(sums.values()) >= 0):
        raise ValueError("scores that are negative, or of no samples")
    # Other scores may be in the data's own units, where anything finite is possible.
    if not all(value < 1e100 for value in sums.values()) or (
        max(sums.get("loss", 0), sums.get("nmse", 0)) > 1e6 * sums["count"]
    ):
        raise AbsurdScore("scores that are not finite, or absurdly large")
    try:
        if score and not math.isfinite(score(sums)):
            raise ValueError("a score that is not finite")
    except KeyError as error:
        raise ValueError(f"no score {error}") from None
    return sums


def read_statistics(content: RecordDict, shape: Sequence[int] = ()) -> Arrays:
    """`shape` is that of a sample, which fixes the size of a channel's covariances."""
    record = content.get(messages.POOLED)
    if not isinstance(record, ArrayRecord) or len(record) > MOST_ENTRIES:
        raise ValueError("no statistics")
    arrays = {name: _read_array(array) for name, array in record.items()}
    for name, array in arrays.items():
        if len(shape) == 2 and (match := COVARIANCE.fullmatch(name)):
            side, group = match.groups()
            if side and not {f"rx{group}", f"tx{group}"} <= arrays.keys():
                raise ValueError(f"{name} without the other side's covariance")
            size = {"rx": shape[0], "tx": shape[1], None: math.prod(shape)}[side]
            if array.shape != (size, size) or not _is_covariance(array.astype(complex)):
                raise ValueError(f"{name} is no covariance of size {size}")
    return arrays


def _peak(signal: Signal) -> float:
    return float(np.abs(signal.payload).max()) if signal.is_float else 1.0


def _read_array(array: Array) -> Complex:
    try:
        values: Complex = array.numpy()
        numeric = values.dtype.kind in "iufc" and values.shape == tuple(array.shape)
    except Exception as error:  # NumPy's readers raise many kinds, MemoryError among them.
        raise ValueError(f"an unreadable array ({type(error).__name__})") from None
    if not (numeric and np.all(np.abs(values) < LARGEST_VALUE)):
        raise ValueError("statistics that are not finite numbers, or absurdly large")
    return values


def _is_covariance(matrix: Complex) -> bool:
    """Hermitian, and positive semidefinite to single precision."""
    slack = 1e-5 * np.trace(matrix).real
    try:
        np.linalg.cholesky(matrix + slack * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return bool(np.abs(matrix - matrix.conj().T).max() <= slack)


def _odd_ones(replies: Mapping[int, Message]) -> Iterator[tuple[int, str]]:
    """Users whose reply cannot be added to the majority's, and the part that differs."""
    forms: dict[str, dict[int, object]] = {}
    for user, reply in replies.items():
        if isinstance(record := reply.content.get(messages.POOLED), ArrayRecord):
            for name, array in record.items():
                forms.setdefault(f"array {name}", {})[user] = tuple(array.shape)
        if reply.metadata.message_type == messages.VALIDATE:
            names = frozenset(reply.content.get(messages.SUMS, ()))
            forms.setdefault("list of scores", {})[user] = names
    for what, by_user in forms.items():
        ((usual, _),) = Counter(by_user.values()).most_common(1)
        yield from ((user, what) for user, form in by_user.items() if form != usual)
