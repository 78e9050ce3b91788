"""The framing of TensorBoard's event files: a length, its checksum, the data, its checksum.

TensorBoard's own code computes the checksums in Python, which takes 50 times as long as all else
here, and importing it is an eighth of a tabular run's start-up.
"""

import struct
from collections.abc import Iterator

import google_crc32c

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_HEAD = _LENGTH.size + _CHECKSUM.size
_MASK = 0xA282EAD8


def framed(data: bytes) -> bytes:
    length = _LENGTH.pack(len(data))
    return b"".join((length, _checksum(length), data, _checksum(data)))


def records_in(content: bytes) -> Iterator[bytes]:
    """Yields each whole record, not a last one cut short. Raises ValueError at a damaged one."""
    start = 0
    while start + _HEAD <= len(content):
        end = start + _HEAD + _LENGTH.unpack_from(content, start)[0]
        if end + _CHECKSUM.size > len(content):
            return
        data = content[start + _HEAD : end]
        if not content.startswith(_checksum(data), end):
            raise ValueError("a checksum is wrong")
        yield data
        start = end + _CHECKSUM.size


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return _CHECKSUM.pack(((crc >> 15 | crc << 17) + _MASK) % 2**32)
