"""Two standard hashes in compiled form, as a call into their libraries costs ten times the hashing."""

import numpy as np

from core.jit import compiled
from core.strings import Bytes

_MASK = 0xFFFFFFFF
_PRIMES = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x165667B1)
_MURMUR_SEED, _MURMUR_MIX = 0x9747B28C, 0x5BD1E995


@compiled
def xxh32(data: Bytes, start: int, end: int) -> int:
    """XXH32 of `data[start:end]`, with no seed: its digest, read as a little-endian word."""
    first, second, third, fourth, fifth = _PRIMES
    state, at = fifth, start
    if end - start >= 16:
        state, at = 0, end - (end - start) % 16
        for lane, (value, turn) in enumerate(((first + second, 1), (second, 7), (0, 12), (-first, 18))):
            total = value
            for stripe in range(start + 4 * lane, at, 16):
                total = _rotated(total + _word(data, stripe, 4) * second, 13) * first
            state += _rotated(total, turn)
    state += end - start
    while at + 4 <= end:
        state = _rotated(state + _word(data, at, 4) * third, 17) * fourth
        at += 4
    while at < end:
        state = _rotated(state + _word(data, at, 1) * fifth, 11) * first
        at += 1
    state &= _MASK
    state = (state ^ state >> 15) * second & _MASK
    state = (state ^ state >> 13) * third & _MASK
    state ^= state >> 16
    return _rotated(state & 0x00FF00FF, 24) | _rotated(state & 0xFF00FF00, 8)


@compiled
def murmur2(data: Bytes, start: int, end: int) -> int:
    """MurmurHash2 of `data[start:end]`, with Kafka's seed."""
    state = _MURMUR_SEED ^ end - start
    for at in range(start, end, 4):
        word = _word(data, at, min(4, end - at))
        if end - at < 4:
            state = (state ^ word) * _MURMUR_MIX & _MASK
        else:
            word = word * _MURMUR_MIX & _MASK
            state = state * _MURMUR_MIX & _MASK ^ (word ^ word >> 24) * _MURMUR_MIX & _MASK
    state = (state ^ state >> 13) * _MURMUR_MIX & _MASK
    return state ^ state >> 15


@compiled
def _word(data: Bytes, at: int, size: int) -> int:
    word = 0
    for byte in range(size):
        word |= np.int64(data[np.uint64(at + byte)]) << 8 * byte  # type: ignore[assignment]
    return word


@compiled
def _rotated(word: int, bits: int) -> int:
    word &= _MASK
    return (word << bits | word >> 32 - bits) & _MASK
