"""Keeping each device's copy of the model, and what it carries between rounds, up to date."""

from collections.abc import Mapping

import numpy as np
from flwr.app import ArrayRecord, RecordDict

from airfed.common.arrays import Arrays, bits_of, nest, part_of
from airfed.common.protocol.messages import BUFFERS, STATE, WEIGHTS, Broadcast, records
from airfed.common.protocol.records import from_record, to_record


class Replicas:
    """The model's buffers and its last step, and the state of each user's parts as last saved."""

    def __init__(self) -> None:
        self.latest = Broadcast(steps=0)
        self.buffers: Arrays = {}
        self.device_states: dict[int, Arrays] = {}
        self._changed = ArrayRecord()

    def advance(self, broadcast: Broadcast, buffers: Mapping[int, Arrays]) -> int:
        """Take a step. Returns the bits of the `buffers` that came up, and of their mean."""
        changed = {}
        for name in dict.fromkeys(name for sent in buffers.values() for name in sent):
            copies = [sent[name] for sent in buffers.values() if name in sent]
            changed[name] = np.asarray(np.mean(copies, 0)).astype(self.buffers[name].dtype)
        self.latest, self._changed = broadcast, to_record(changed)
        self.buffers |= changed
        return sum(map(bits_of, [*buffers.values(), changed]))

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
                if state := self.device_states.get(user):
                    content[STATE] = to_record(state)
                    extra_bits += bits_of(state)
        return contents, extra_bits

    def state(self) -> Arrays:
        steps = {"steps": np.array(self.latest.steps)}
        devices = nest(**{str(user): own for user, own in self.device_states.items()})
        return steps | nest(buffers=self.buffers, devices=devices)

    def restore(self, state: Arrays) -> None:
        self.latest = Broadcast(state["steps"].item())
        self.buffers = part_of(state, "buffers")
        for key, array in part_of(state, "devices").items():
            user, _, name = key.partition(".")
            self.device_states.setdefault(int(user), {})[name] = array
