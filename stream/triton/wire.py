"""Any question or answer as one Triton tensor: its arrays' own bytes, then the rest as MessagePack."""

from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

Value = TypeVar("Value")
Packed = NDArray[np.uint64]
_Array = NDArray[Any]
# An array's type, its shape, and where its bytes start.
_Place = tuple[str, tuple[int, ...], int]

# Name: Triton's data type and shape.
INPUTS = {"call": ("UINT8", [-1]), "question": ("UINT64", [-1]), "nonce": ("UINT64", [1])}
OUTPUTS = {"answer": ("UINT64", [-1]), "seal": ("UINT64", [1])}

_WORD_BYTES = 8


def pack(value: object) -> Packed:
    """An array that occurs twice, as the steps that histories share do, travels once."""
    parts: list[Any] = []
    offsets: dict[int, int] = {}
    size = 0

    def place(array: _Array) -> _Place:
        nonlocal size
        if id(array) not in offsets:
            offsets[id(array)] = size
            parts.extend([np.ascontiguousarray(array).data, padding := bytes(-array.nbytes % _WORD_BYTES)])
            size += array.nbytes + len(padding)
        return array.dtype.str, array.shape, offsets[id(array)]

    rest = msgspec.msgpack.encode(value, enc_hook=place)
    padding, length = bytes(-len(rest) % _WORD_BYTES), np.uint64(len(rest)).tobytes()
    return np.frombuffer(b"".join([*parts, padding, rest, length]), np.uint64)


def unpack(packed: Packed, kind: type[Value]) -> Value:
    # To numba, an unaligned or read-only array is of another type, and would be compiled for anew.
    data = np.require(packed, requirements=["ALIGNED", "WRITEABLE"]).view(np.uint8)

    def find(_: type, place: _Place) -> _Array:
        dtype, shape, offset = place
        return np.ndarray(shape, dtype, data, offset)

    rest = data[-_WORD_BYTES - int(packed[-1]) : -_WORD_BYTES]
    return msgspec.msgpack.decode(rest.data, type=kind, dec_hook=find)


def seal(nonce: Packed, answer: Packed) -> Packed:
    """Ties an answer to its question.

    After a freeze, Triton's Python backend can report success with outputs missing or not this request's.
    """
    digest = xxh3_64(nonce.tobytes())
    digest.update(answer.tobytes())
    return np.array([digest.intdigest()], np.uint64)
