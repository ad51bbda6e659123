"""BGZF: gzip in members of up to 64 KB that state their size, so that threads can share them."""

import struct
from collections.abc import Iterator
from typing import IO, Any

import deflate
from zlib_ng import zlib_ng

from gfdb.core.executor import parallel_map
from gfdb.core.memory import MEGABYTE

_START = bytes.fromhex("1f8b08040000000000ff060042430200")  # then the member's size, less one
END = _START + bytes.fromhex("1b0003000000000000000000")
HEAD_BYTES, FRAME_BYTES, MOST_BYTES, GZIP = 18, 26, 0xFF00, 31
LARGEST_CONTENT, MEMBERS_PER_JOB = 1 << 16, 256
LEVEL = 4  # files are 5% larger than at htslib's 6, and are written nearly twice as fast


def is_bgzf(start: bytes) -> bool:
    return start[:4] == _START[:4] and start[10:16] == _START[10:]


def inflate(file: IO[bytes], step: int = MEGABYTE) -> Iterator[list[bytes]]:
    """The members' contents, some at a time. Raises EOFError unless the last is the empty one."""
    return parallel_map(_inflate_all, _members(file, step))


def _inflate_all(members: list[memoryview]) -> list[bytes]:
    return list(map(_inflate, members))


def _inflate(member: memoryview) -> bytes:
    content = zlib_ng.decompress(member, GZIP, LARGEST_CONTENT)
    if len(content) > LARGEST_CONTENT:
        raise ValueError("a block of it expands past BGZF's limit of 64 KB")
    return content


def _members(file: IO[bytes], step: int) -> Iterator[list[memoryview]]:
    rest, has_ended = b"", False
    while more := file.read(step):
        data, members, at = memoryview(rest + more), [], 0
        while len(head := bytes(data[at : at + HEAD_BYTES])) == HEAD_BYTES:
            if not is_bgzf(head):
                raise ValueError("a block of it is not BGZF")
            if (stop := at + int.from_bytes(head[-2:], "little") + 1) > len(data):
                break
            members.append(data[at:stop])
            has_ended, at = data[stop - 4 : stop] == bytes(4), stop
        rest = bytes(data[at:])
        for first in range(0, len(members), MEMBERS_PER_JOB):  # which bounds a job's memory
            yield members[first : first + MEMBERS_PER_JOB]
    if rest or not has_ended:
        raise EOFError


def compress(data: Any) -> bytes:
    view, pieces = memoryview(data), list[bytes]()
    for at in range(0, len(view), MOST_BYTES):
        plain = view[at : at + MOST_BYTES]
        packed = deflate.deflate_compress(plain, LEVEL)
        size = struct.pack("<H", len(packed) + FRAME_BYTES - 1)
        pieces += _START, size, packed, struct.pack("<II", zlib_ng.crc32(plain), len(plain))
    return b"".join(pieces)
