"""Integer operations on the 32-bit lanes of `simd`, which most CPUs do at twice the rate of floating-point ones."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from featsift.kernels.simd import FLOATS, Vector, intrinsic

_LANE = ir.IntType(32)
_INTEGERS = ir.VectorType(_LANE, FLOATS)


@intrinsic
def add_pair_products(typing: Any, a: Any, b: Any, total: Any) -> Any:
    """Each lane of `a` and `b` holds two int16. Their dot product is added to that lane of `total`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves, wide = ir.VectorType(ir.IntType(16), 2 * FLOATS), ir.VectorType(_LANE, 2 * FLOATS)
        products = builder.mul(*(builder.sext(builder.bitcast(one, halves), wide) for one in args[:2]))
        even, odd = (
            builder.shuffle_vector(products, products, ir.Constant(_INTEGERS, [*range(first, 2 * FLOATS, 2)]))
            for first in (0, 1)
        )
        return builder.add(builder.add(even, odd), args[2])

    return total(total, total, total), emit


@intrinsic
def add_integers(typing: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda context, builder, _, args: builder.add(*args)


@intrinsic
def to_floats(typing: Any, vector: Any) -> Any:
    return Vector(types.float32)(vector), lambda context, builder, _, args: builder.sitofp(
        args[0], ir.VectorType(ir.FloatType(), FLOATS)
    )


@intrinsic
def bits_of_floats(typing: Any, vector: Any) -> Any:
    """As integers, which are in the order of the floats if none is negative."""
    return Vector(types.int32)(vector), lambda context, builder, _, args: builder.bitcast(args[0], _INTEGERS)


@intrinsic
def floats_from_bits(typing: Any, vector: Any) -> Any:
    return Vector(types.float32)(vector), lambda context, builder, _, args: builder.bitcast(
        args[0], ir.VectorType(ir.FloatType(), FLOATS)
    )


def _extremum(name: str) -> Any:
    @intrinsic
    def operation(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(_INTEGERS, [_INTEGERS] * 2)
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{FLOATS}i32")
            return builder.call(function, args)

        return a(a, a), emit

    return operation


lesser_integers, greater_integers = _extremum("smin"), _extremum("smax")


@intrinsic
def with_tags(typing: Any, vector: Any, tags: Any, mask: Any) -> Any:
    """Integers whose bits under `mask` are replaced by `tags`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.or_(builder.and_(args[0], builder.not_(args[2])), args[1])

    return vector(vector, vector, vector), emit


@intrinsic
def count_tags(typing: Any, counts: Any, vector: Any, tags: Any, mask: Any) -> Any:
    """`counts`, and one more in each lane where the bits of `vector` under `mask` are `tags`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        same = builder.icmp_signed("==", builder.and_(args[1], args[3]), args[2])
        return builder.add(args[0], builder.zext(same, _INTEGERS))

    return counts(counts, counts, counts, counts), emit
