"""The `metrics` record that clients in another's Flower app may return, as to FedAvg."""

from collections.abc import Mapping

import numpy as np
from flwr.app import Message, MetricRecord

from airfed.server.federation.replies import MOST_SAMPLES

SAMPLES = "num-examples"


def stated_samples(replies: Mapping[int, Message]) -> dict[int, int]:
    stated = {user: record.get(SAMPLES) for user, record in _records(replies).items()}
    return {
        user: int(count)
        for user, count in stated.items()
        if isinstance(count, int | float) and 1 <= count <= MOST_SAMPLES
    }


def mean_metrics(replies: Mapping[int, Message]) -> dict[str, float | list[float]]:
    """Each metric, averaged by samples over the users who have it."""
    records, samples, means = _records(replies), stated_samples(replies), {}
    for name in {name for record in records.values() for name in record} - {SAMPLES}:
        users = [user for user in records if name in records[user]]
        values, weights = (
            [records[user][name] for user in users],
            [samples.get(user, 1) for user in users],
        )
        means[name] = np.average(np.array(values), 0, weights).tolist()
    return dict(sorted(means.items()))


def _records(replies: Mapping[int, Message]) -> dict[int, MetricRecord]:
    found = {user: one.content.get("metrics") for user, one in replies.items() if one.has_content()}
    return {user: record for user, record in found.items() if isinstance(record, MetricRecord)}
