"""Serialisation in tests."""

from omicsint._io.serialization import deserialize_with_checksum, serialize_with_checksum


def round_trip(value):
    return deserialize_with_checksum(serialize_with_checksum(value, "model"), "model", "The value", "")
