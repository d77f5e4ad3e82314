"""Keeping each device's copy of the model, and what it carries between rounds, up to date."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, RecordDict

from airfed.common.arrays import Arrays
from airfed.common.protocol.messages import BUFFERS, MEMORY, WEIGHTS, Broadcast, records
from airfed.common.protocol.records import from_record, to_record
from airfed.server.federation.replies import LARGEST_VALUE, AbsurdScore
from airfed.server.storage.checkpoint import nest, part_of


class Replicas:
    """The model's buffers and its last step, and each user's error feedback as last saved."""

    def __init__(self) -> None:
        self.latest = Broadcast(steps=0)
        self.buffers: Arrays = {}
        self.memories: Arrays = {}
        """By the user's number, as text."""
        self._changed = ArrayRecord()

    def advance(self, broadcast: Broadcast, buffers: list[Arrays]) -> int:
        """Take a step. Returns the bits of the `buffers` that came up, and of their mean."""
        changed = {}
        for name in dict.fromkeys(name for sent in buffers for name in sent):
            copies = [sent[name] for sent in buffers if name in sent]
            changed[name] = np.asarray(np.mean(copies, 0)).astype(self.buffers[name].dtype)
        self.latest, self._changed = broadcast, to_record(changed)
        self.buffers |= changed
        return sum(map(bits_of, [*buffers, changed]))

    def downlink(
        self, arrays: ArrayRecord, held: Mapping[int, int | None]
    ) -> tuple[dict[int, RecordDict], int]:
        """For each user, the least that brings it from the step that it holds to `arrays`.

        Also the bits of what goes beyond the usual broadcast: all there is, for those behind.
        """
        steps, contents, extra_bits = self.latest.steps, {}, 0
        whole = None
        for user, step in held.items():
            voted = step == steps - 1 and self.latest.vote is not None
            content = contents[user] = records(self.latest if voted else Broadcast(steps))
            if step != steps and not voted:
                content[WEIGHTS] = arrays
            if step == steps - 1 and self._changed:
                content[BUFFERS] = self._changed
            if step not in {steps, steps - 1}:
                if whole is None:
                    whole = to_record(self.buffers)
                    extra_bits += bits_of(self.buffers | from_record(arrays))
                content[BUFFERS] = whole
                if str(user) in self.memories:
                    content[MEMORY] = to_record(memory := {"after": self.memories[str(user)]})
                    extra_bits += bits_of(memory)
        return contents, extra_bits

    def state(self) -> Arrays:
        steps = {"steps": np.array(self.latest.steps)}
        return steps | nest(buffers=self.buffers, memories=self.memories)

    def restore(self, state: Arrays) -> None:
        self.latest = Broadcast(state["steps"].item())
        self.buffers, self.memories = part_of(state, "buffers"), part_of(state, "memories")


def bits_of(arrays: Arrays) -> int:
    return 8 * sum(array.nbytes for array in arrays.values())


def read_like(record: Any, expected: Arrays) -> Arrays:
    """A reply's arrays. Raises ValueError unless each is sound, and like one of `expected`."""
    if not isinstance(record, ArrayRecord | None):
        raise ValueError("a record that holds no arrays")
    try:
        arrays = from_record(record or {})
    except (EOFError, MemoryError, TypeError) as error:
        raise ValueError(f"an unreadable array: {error}") from None
    for name, array in arrays.items():
        like = expected.get(name)
        if like is None or (array.shape, array.dtype) != (like.shape, like.dtype):
            raise ValueError(f"an unexpected array {name!r}")
        if not np.all(np.abs(array) < LARGEST_VALUE):
            raise AbsurdScore(f"values in {name!r} that are not finite, or absurdly large")
    return arrays
