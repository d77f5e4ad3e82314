"""Checking what devices send, before any of it can reach the model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
from flwr.app import ArrayRecord, Error, Message, MetricRecord, RecordDict
from pydantic import TypeAdapter

from airfed.common import messages
from airfed.common.arrays import Arrays
from airfed.common.link import Signal
from airfed.common.link.encoders import Encoder
from airfed.common.messages import Update, read
from airfed.common.stream import printable
from airfed.common.tasks.base import Description, Sums

Content = TypeVar("Content")
MALFORMED = 104
LARGEST_VALUE = 1e12
LARGEST_SAMPLE = 2**22
MOST_SAMPLES = 10**9
DESCRIPTION = TypeAdapter(Description)


def sift(
    replies: Mapping[int, Message], parse: Callable[[int, RecordDict], Content]
) -> tuple[dict[int, Content], dict[int, Error]]:
    """By user: what `parse` makes of the good replies, and what is wrong with the others."""
    usable, faults = {}, {}
    for user, reply in replies.items():
        if reply.has_error():
            faults[user] = reply.error
            continue
        try:
            usable[user] = parse(user, reply.content)
        except ValueError as error:
            faults[user] = Error(MALFORMED, f"its reply was refused: {error}")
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
    largest = float(np.abs(signal.payload).max()) if signal.is_float else 1.0
    if not largest * abs(1 if signal.scale is None else signal.scale) < LARGEST_VALUE:
        raise ValueError("values that are not finite, or absurdly large")
    return signal


def read_sums(content: RecordDict) -> Sums:
    record = content.get(messages.SUMS)
    if not isinstance(record, MetricRecord):
        raise ValueError("no scores")
    sums = {name: float(value) for name, value in record.items() if not isinstance(value, list)}
    if not (sums.get("count", 0) > 0 and all(0 <= value < math.inf for value in sums.values())):
        raise ValueError("scores that are negative or not finite")
    return sums


def read_statistics(content: RecordDict) -> Arrays:
    record = content.get(messages.POOLED)
    if not isinstance(record, ArrayRecord):
        raise ValueError("no statistics")
    arrays = messages.from_record(record)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("statistics that are not finite")
    return arrays
