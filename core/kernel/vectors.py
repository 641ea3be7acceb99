"""Vector code for numba, written as ordinary Python that emits LLVM IR for any processor.

numba's cache notices edits only to a compiled function's own file, so clear it after changing this one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Eight lanes are one of AVX2's 16 registers or two of NEON's 32, so the same tile fills either.
LANES = 16 if "+avx512f" in _FEATURES else 8

_INDEX = ir.IntType(64)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_BITS = ir.VectorType(ir.IntType(32), LANES)
_MANTISSA_BITS = 23
# Adding this rounds a small float to a whole number, which then stands in the low bits of the sum.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS


def vectorized(emit: Callable[..., None]) -> Callable[..., None]:
    """Make `emit` callable from compiled code, with integers and C-ordered arrays.

    `emit` runs once, at compile time, on an `Index` or an `Array` for each. So its Python loops unroll,
    and only a `loop` is left for run time.
    """

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        emit(
            *(
                Array(context, builder, kind, context.make_array(kind)(context, builder, value))
                if isinstance(kind, types.Array)
                else Index(builder, context.cast(builder, value, kind, types.int64))
                for kind, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True
                )
            )
        )

    def declare(typing_context: Any, *kinds: Any) -> Any:
        return types.void(types.StarArgTuple.from_types(kinds)), generate

    return cast(Callable[..., None], intrinsic(declare))


def loop(start: Index | int, stop: Index, step: int = 1) -> Iterator[Index]:
    """A `range` that runs at run time. Values cross its iterations only in a `Total` or an `Array`."""
    with cgutils.for_range_slice(stop.builder, _index(start), stop.value, _INDEX(step)) as (value, _):
        yield Index(stop.builder, value)


@dataclass(frozen=True)
class Index:
    """An integer known at run time."""

    builder: Any
    value: Any

    def __add__(self, other: Index | int) -> Index:
        return Index(self.builder, self.builder.add(self.value, _index(other)))

    def __sub__(self, other: Index | int) -> Index:
        return Index(self.builder, self.builder.sub(self.value, _index(other)))

    def __mul__(self, other: Index | int) -> Index:
        return Index(self.builder, self.builder.mul(self.value, _index(other)))

    def __mod__(self, other: int) -> Index:
        return Index(self.builder, self.builder.urem(self.value, _index(other)))

    def broadcast(self) -> Vector:
        return _broadcast(self.builder, self.builder.sitofp(self.value, _FLOATS.element))


@dataclass(frozen=True)
class Vector:
    """`LANES` floats in a register."""

    builder: Any
    value: Any

    def __add__(self, other: Vector | float) -> Vector:
        return Vector(self.builder, self.builder.fadd(self.value, _floats(other)))

    def __sub__(self, other: Vector | float) -> Vector:
        return Vector(self.builder, self.builder.fsub(self.value, _floats(other)))

    def __mul__(self, other: Vector | float) -> Vector:
        return Vector(self.builder, self.builder.fmul(self.value, _floats(other)))

    def __truediv__(self, other: Vector) -> Vector:
        return Vector(self.builder, self.builder.fdiv(self.value, other.value))

    def __neg__(self) -> Vector:
        return Vector(self.builder, self.builder.fneg(self.value))

    def times_plus(self, factor: Vector | float, term: Vector | float) -> Vector:
        """`self * factor + term`, in one instruction where there is one."""
        return self._call("fmuladd", factor, term)

    def within(self, limit: float) -> Vector:
        """Clip to plus or minus `limit`."""
        value = self.value
        for inside, bound in (("<", _floats(limit)), (">", _floats(-limit))):
            value = self.builder.select(self.builder.fcmp_ordered(inside, value, bound), value, bound)
        return Vector(self.builder, value)

    def rectified(self) -> Vector:
        """`max(self, 0)`. A float has the sign of its bits, and comparing those needs no multiplier."""
        builder, bits = self.builder, self.builder.bitcast(self.value, _BITS)
        kept = builder.select(builder.icmp_signed(">", bits, _BITS(None)), bits, _BITS(None))
        return Vector(builder, builder.bitcast(kept, _FLOATS))

    def power_of_two(self) -> tuple[Vector, Vector]:
        """Return `2 ** self` as a numerator and a denominator near 20, so that callers can share a division.

        The fractional part goes through the [3/3] Padé approximant, whose relative error is under 1e-8.
        The whole part is added to the numerator's exponent bits, and must stay within 120 of zero.
        """
        builder, ln2 = self.builder, math.log(2)
        fraction = self - self._call("rint")
        square = fraction * fraction
        even = square + 10 / ln2**2
        odd = square.times_plus(ln2 / 12, 5 / ln2)
        whole = builder.shl(builder.bitcast((self + _ROUNDER).value, _BITS), _BITS([_MANTISSA_BITS] * LANES))
        numerator = builder.add(builder.bitcast(fraction.times_plus(odd, even).value, _BITS), whole)
        return Vector(builder, builder.bitcast(numerator, _FLOATS)), (-fraction).times_plus(odd, even)

    def _call(self, name: str, *others: Vector | float) -> Vector:
        signature = ir.FunctionType(_FLOATS, [_FLOATS] * (1 + len(others)))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.v{LANES}f32")
        return Vector(self.builder, self.builder.call(function, [self.value, *map(_floats, others)]))


class Total:
    """A vector that can change inside a `loop`. LLVM keeps it in a register."""

    def __init__(self, first: Vector) -> None:
        self._builder = first.builder
        self._slot = cgutils.alloca_once_value(first.builder, first.value)

    def get(self) -> Vector:
        return Vector(self._builder, self._builder.load(self._slot))

    def set(self, vector: Vector) -> None:
        self._builder.store(vector.value, self._slot)


Place = tuple[Index | int, ...]


@dataclass(frozen=True)
class Array:
    """An array with no bounds checks. A subscript reads or writes the `LANES` floats that start there."""

    context: Any
    builder: Any
    kind: Any
    struct: Any

    def size(self, axis: int) -> Index:
        return Index(self.builder, self.builder.extract_value(self.struct.shape, axis))

    def __getitem__(self, place: Place) -> Vector:
        return Vector(self.builder, self.builder.load(self._vector_at(place), align=4))

    def __setitem__(self, place: Place, vector: Vector) -> None:
        self.builder.store(vector.value, self._vector_at(place), align=4)

    def broadcast(self, *place: Index | int) -> Vector:
        """Read one float into every lane."""
        return _broadcast(self.builder, self.builder.load(self._at(place)))

    def put_sum(self, place: Place, vector: Vector) -> None:
        """Write one float: the sum of the lanes."""
        for bit in reversed(range(LANES.bit_length() - 1)):
            partners = _BITS([lane ^ 1 << bit for lane in range(LANES)])
            vector += Vector(self.builder, self.builder.shuffle_vector(vector.value, vector.value, partners))
        self.builder.store(self.builder.extract_element(vector.value, _INDEX(0)), self._at(place))

    def integer(self, *place: Index | int) -> Index:
        value = self.builder.load(self._at(place))
        return Index(self.builder, self.context.cast(self.builder, value, self.kind.dtype, types.int64))

    def _at(self, place: Place) -> Any:
        indices = [_index(index) for index in place]
        return cgutils.get_item_pointer(self.context, self.builder, self.kind, self.struct, indices)

    def _vector_at(self, place: Place) -> Any:
        return self.builder.bitcast(self._at(place), _FLOATS.as_pointer())


def _broadcast(builder: Any, scalar: Any) -> Vector:
    first = builder.insert_element(_FLOATS(None), scalar, _INDEX(0))
    return Vector(builder, builder.shuffle_vector(first, first, _BITS(None)))


def _index(value: Index | int) -> Any:
    return value.value if isinstance(value, Index) else _INDEX(value)


def _floats(value: Vector | float) -> Any:
    return value.value if isinstance(value, Vector) else _FLOATS([value] * LANES)
