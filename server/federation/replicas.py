"""Keeping each device's copy of the model, and what it carries between rounds, up to date."""

from collections.abc import Mapping

import numpy as np
from flwr.app import Array, ArrayRecord, RecordDict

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
        self._model: dict[str, Array] = {}

    def advance(
        self,
        broadcast: Broadcast,
        arrays: ArrayRecord,
        buffers: Mapping[int, Arrays],
        shares: Mapping[int, float],
    ) -> Arrays:
        """Step to `arrays`. Returns the mean of the `buffers` of the users who have `shares`."""
        changed = {}
        for name in dict.fromkeys(name for user in shares for name in buffers[user]):
            users = [user for user in shares if name in buffers[user]]
            weights = np.array([shares[user] for user in users], np.float32)
            mean = np.average([buffers[user][name] for user in users], 0, weights)
            kind = self.buffers[name].dtype
            changed[name] = np.asarray(mean if kind.kind in "fc" else np.rint(mean)).astype(kind)
        self.latest, self._changed, self._model = broadcast, to_record(changed), dict(arrays)
        self.buffers |= changed
        return changed

    def downlink(
        self, arrays: ArrayRecord, held: Mapping[int, int | None]
    ) -> tuple[dict[int, RecordDict], int]:
        """For each user, the least that brings it from the step that it holds to `arrays`.

        Also the bits of what goes beyond the usual broadcast: all there is, for those behind.
        """
        steps, contents, extra_bits = self.latest.steps, {}, 0
        # A strategy's own hooks may have changed the model since the step.
        whole, intact, self._model = None, self._model == dict(arrays), dict(arrays)
        with_vote, stamp = records(self.latest), records(Broadcast(steps))
        for user, step in held.items():
            voted = intact and step == steps - 1 and self.latest.vote is not None
            content = contents[user] = RecordDict({**(with_vote if voted else stamp)})
            if not (voted or (intact and step == steps)):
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
