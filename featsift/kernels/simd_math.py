"""More operations on the vectors of `simd`: the exponential, float32 storage, and the greatest lane."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.polynomial import Chebyshev, Polynomial

from featsift.kernels.jit import inner_kernel
from featsift.kernels.simd import DOUBLES, Vector, greater, intrinsic, multiply_add, splat

# Interpolation at Chebyshev's points needs three powers fewer than Taylor's series for the same error.
_SERIES = Chebyshev.interpolate(np.exp, 10, [-math.log(2) / 2, math.log(2) / 2]).convert(kind=Polynomial).coef
# Adding this rounds to a whole number, and leaves that in the low bits as a double's exponent would hold it.
_ROUNDER = 2.0**52 + 1023.0
_LN_2 = math.log(2)
_SINGLES = ir.VectorType(ir.FloatType(), DOUBLES)


def _singles_at(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _SINGLES.as_pointer())


@intrinsic
def load_widened(typing: Any, array: Any, index: Any) -> Any:
    """Doubles from a float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        singles = builder.load(_singles_at(context, builder, array, *args), align=1)
        return builder.fpext(singles, ir.VectorType(ir.DoubleType(), DOUBLES))

    return Vector(types.float64)(array, types.intp), emit


@intrinsic
def store_narrowed(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Doubles to a float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _singles_at(context, builder, array, *args[:2])
        builder.store(builder.fptrunc(args[2], _SINGLES), address, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, vector), emit


@intrinsic
def _lane(typing: Any, vector: Any, index: Any) -> Any:
    return vector.element(vector, types.intp), lambda context, builder, _, args: builder.extract_element(
        *args
    )


@intrinsic
def _as_exponent(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), DOUBLES)
        shifted = builder.shl(builder.bitcast(args[0], words), ir.Constant(words, [52] * DOUBLES))
        return builder.bitcast(shifted, args[0].type)

    return vector(vector), emit


@inner_kernel
def greatest_lane(vector: Any) -> float:
    best = -np.inf
    for lane in range(DOUBLES):
        best = greater(best, _lane(vector, lane))
    return best


@inner_kernel
def _reduced(x: Any) -> tuple[Any, Any]:
    """The power of two that is nearest to exp(x), and the logarithm of what is left."""
    x = greater(x, splat(-700.0))
    rounded = multiply_add(x, splat(1 / _LN_2), splat(_ROUNDER))
    return _as_exponent(rounded), multiply_add(rounded - splat(_ROUNDER), splat(-_LN_2), x)


@inner_kernel
def exp_lanes(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    """exp(x) of four vectors of x <= 0, to 1e-14."""
    (two_a, a), (two_b, b), (two_c, c), (two_d, d) = _reduced(a), _reduced(b), _reduced(c), _reduced(d)
    of_a = of_b = of_c = of_d = splat(_SERIES[-1])
    for power in range(len(_SERIES) - 2, -1, -1):
        term = splat(_SERIES[power])
        of_a, of_b = multiply_add(of_a, a, term), multiply_add(of_b, b, term)
        of_c, of_d = multiply_add(of_c, c, term), multiply_add(of_d, d, term)
    return of_a * two_a, of_b * two_b, of_c * two_c, of_d * two_d
