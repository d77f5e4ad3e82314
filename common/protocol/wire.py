"""Flower messages as bytes, for the transports that Flower does not provide."""

from typing import Any

import msgpack
from flwr.app import (
    Array,
    ArrayRecord,
    ConfigRecord,
    Error,
    Message,
    Metadata,
    MetricRecord,
    RecordDict,
)

METADATA = (
    "run_id",
    "message_id",
    "src_node_id",
    "dst_node_id",
    "reply_to_message_id",
    "group_id",
    "created_at",
    "ttl",
    "message_type",
)


def encode(message: Message) -> bytes:
    """MessagePack: the metadata, then the records by name or else the error."""
    metadata = [getattr(message.metadata, field) for field in METADATA]
    if message.has_error():
        body: Any = [message.error.code, message.error.reason]
    else:
        body = {name: _encode_record(record) for name, record in message.content.items()}
    return bytes(msgpack.packb([metadata, body]))


def decode(data: bytes) -> Message:
    """Raises ValueError for anything that `encode` cannot have written."""
    try:
        fields, body = msgpack.unpackb(data)
        metadata = Metadata(**dict(zip(METADATA, fields, strict=True)))
        if isinstance(body, list):
            if [type(part) for part in body] not in ([int, str], [int, type(None)]):
                raise TypeError("an error is a code and a reason")
            return Message(metadata=metadata, error=Error(*body))  # type: ignore[call-overload,no-any-return]
        content = RecordDict({name: _decode_record(*record) for name, record in body.items()})
        return Message(metadata=metadata, content=content)  # type: ignore[call-overload,no-any-return]
    except (TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"not a message: {error}") from None


def _encode_record(record: ArrayRecord | ConfigRecord | MetricRecord) -> list[Any]:
    if isinstance(record, ArrayRecord):
        return ["arrays", {name: [a.dtype, a.shape, a.stype, a.data] for name, a in record.items()}]
    return ["config" if isinstance(record, ConfigRecord) else "metrics", dict(record.items())]


def _decode_record(kind: str, entries: Any) -> ArrayRecord | ConfigRecord | MetricRecord:
    if kind == "arrays":
        record = ArrayRecord()
        for name, (dtype, shape, stype, data) in entries.items():
            record[name] = Array(dtype, tuple(shape), stype, data)
        return record
    return ConfigRecord(entries) if kind == "config" else {"metrics": MetricRecord}[kind](entries)
