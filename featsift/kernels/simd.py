"""Vector registers for numba kernels.

LLVM will not keep a block of accumulators in registers by itself. These intrinsics emit its generic vector
types, which it lowers to whatever the CPU has, so no kernel names an instruction set. Lanes never mix in
arithmetic, so results do not depend on the width. Indices are flat positions in a C-ordered array, unchecked.
"""

import math
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, models, overload, register_model

from featsift.kernels.jit import inner_kernel

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
_BITS = 512 if "+avx512f" in _FEATURES else 256
FLOATS = _BITS // 32
DOUBLES = _BITS // 64

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_FLOAT_LANES, _DOUBLE_LANES = ir.VectorType(ir.FloatType(), FLOATS), ir.VectorType(ir.DoubleType(), DOUBLES)
_INT32_LANES = ir.VectorType(_INT32, FLOATS)


class Vector(types.Type):
    def __init__(self, element: types.Number) -> None:
        self.element = element
        self.lanes = _BITS // element.bitwidth
        super().__init__(f"Vector({element} x {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _operation(signature_of: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `build(builder, *arguments)`, which emits its LLVM code. Kernels leave `builder` out.

    `signature_of` goes from the arguments' numba types to its signature. An array arrives as its address.
    """

    def decorate(build: Callable[..., Any]) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = (
                context.make_array(kind)(context, builder, one).data if isinstance(kind, types.Array) else one
                for kind, one in zip(signature.args, args, strict=True)
            )
            return build(builder, *values) or context.get_dummy_value()

        return intrinsic(wraps(build)(lambda typing, *kinds: (signature_of(*kinds), emit)))

    return decorate


_lanewise = _operation(lambda first, *others: first(first, *(first for _ in others)))


def _width(scalar: Any) -> int:
    return int(scalar.intrinsic_name[1:])  # as in f32 and i64


def _vector_at(builder: Any, array: Any, index: Any, lanes: int = 0) -> Any:
    element = array.type.pointee
    vector = ir.VectorType(element, lanes or _BITS // _width(element))
    return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    lanes = _BITS // _width(value.type)
    blank = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, value, _INT32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT32, lanes), None))


def _is_integer(vector: Any) -> bool:
    return isinstance(getattr(vector.type, "element", None), ir.IntType)


def _call(builder: Any, name: str, *args: Any, fastmath: tuple[str, ...] = ()) -> Any:
    """One of LLVM's own functions, whose arguments and result are all of one type."""
    kind = args[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if hasattr(kind, "count") else kind.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(args))
    function = builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", fnty=signature)
    return builder.call(function, args, fastmath=fastmath)


# Memory


@_operation(lambda array, index: Vector(array.dtype)(array, types.intp))
def load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_vector_at(builder, array, index), align=1)


@_operation(lambda array, index: Vector(types.float64)(array, types.intp))
def load_widened(builder: Any, array: Any, index: Any) -> Any:
    """Doubles from a float32 array."""
    return builder.fpext(builder.load(_vector_at(builder, array, index, DOUBLES), align=1), _DOUBLE_LANES)


@_operation(lambda array, index: Vector(array.dtype)(array, types.intp))
def load_splat(builder: Any, array: Any, index: Any) -> Any:
    """One element in every lane."""
    return _repeated(builder, builder.load(builder.gep(array, [index])))


@_operation(lambda value: Vector(value)(value))
def splat(builder: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _repeated(builder, value)


@_operation(lambda array, index, vector: types.none(array, types.intp, vector))
def store(builder: Any, array: Any, index: Any, vector: Any) -> None:
    """Doubles are narrowed if the array is float32."""
    address = _vector_at(builder, array, index, vector.type.count)
    narrows = vector.type == _DOUBLE_LANES != address.type.pointee
    builder.store(builder.fptrunc(vector, address.type.pointee) if narrows else vector, address, align=1)


# Arithmetic. Most CPUs do that of integers at twice the rate of floating-point numbers.


def _overload_operator(function: Any, for_floats: str, for_integers: str) -> None:
    @_lanewise
    def operation(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, for_integers if _is_integer(a) else for_floats)(a, b)

    @overload(function)
    def for_vectors(a, b):  # type: ignore[no-untyped-def]  # numba wants the same signature as the lambda's
        return (lambda a, b: operation(a, b)) if isinstance(a, Vector) and a == b else None


_overload_operator(operator.add, "fadd", "add")
_overload_operator(operator.sub, "fsub", "sub")
_overload_operator(operator.mul, "fmul", "mul")
_overload_operator(operator.truediv, "fdiv", "sdiv")


@_lanewise
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "fmuladd", a, b, c)


def _extremum(name: str) -> Any:
    """Of two vectors or two floats, neither NaN.

    As a comparison and a choice, LLVM would make a branch or a masked store of it, several times slower.
    """

    def build(builder: Any, a: Any, b: Any) -> Any:
        if _is_integer(a):
            return _call(builder, f"s{name}", a, b)
        return _call(builder, f"{name}num", a, b, fastmath=("nnan", "nsz"))

    return _lanewise(build)


lesser, greater = _extremum("min"), _extremum("max")


@_operation(lambda vector, index: vector.element(vector, types.intp))
def _lane(builder: Any, vector: Any, index: Any) -> Any:
    return builder.extract_element(vector, index)


@inner_kernel
def greatest_lane(doubles: Any) -> float:
    best = -math.inf
    for lane in range(DOUBLES):
        best = greater(best, _lane(doubles, lane))
    return best


@_lanewise
def add_pair_products(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """Each int32 lane of `a` and `b` holds two int16. Their dot product is added to that lane of `total`."""
    halves, wide = ir.VectorType(ir.IntType(16), 2 * FLOATS), ir.VectorType(_INT32, 2 * FLOATS)
    products = builder.mul(*(builder.sext(builder.bitcast(one, halves), wide) for one in (a, b)))
    even, odd = (
        builder.shuffle_vector(products, products, _INT32_LANES([*range(first, 2 * FLOATS, 2)]))
        for first in (0, 1)
    )
    return builder.add(builder.add(even, odd), total)


@_lanewise
def where_not_negative(builder: Any, test: Any, floats: Any) -> Any:
    """`floats`, with 0 in the lanes where `test` is negative."""
    zeros = test.type(None)
    return builder.select(builder.fcmp_ordered(">=", test, zeros), floats, zeros)


@_operation(lambda table, places, index: Vector(types.float32)(table, places, types.intp))
def look_up_few(builder: Any, table: Any, places: Any, index: Any) -> Any:
    """Of a table of 32 floats, those at the vector of bytes that starts at `places[index]`.

    LLVM makes one permutation of the lanes that are picked from each register.
    """
    wanted = builder.zext(builder.load(_vector_at(builder, places, index, FLOATS), align=1), _INT32_LANES)
    lanes, result = builder.and_(wanted, _INT32_LANES([FLOATS - 1] * FLOATS)), _FLOAT_LANES(None)
    for first in range(0, 32, FLOATS):
        part, picked = builder.load(_vector_at(builder, table, _INT64(first)), align=1), _FLOAT_LANES(None)
        for lane in map(_INT32, range(FLOATS)):
            value = builder.extract_element(part, builder.extract_element(lanes, lane))
            picked = builder.insert_element(picked, value, lane)
        is_here = builder.icmp_unsigned(">=", wanted, _INT32_LANES([first] * FLOATS))
        result = builder.select(is_here, picked, result)
    return result


def _alternate(first: int) -> Any:
    """Every second int32 lane of two vectors, one after the other."""
    lanes = _INT32_LANES([*range(first, 2 * FLOATS, 2)])
    return _lanewise(lambda builder, a, b: builder.shuffle_vector(a, b, lanes))


even_lanes, odd_lanes = _alternate(0), _alternate(1)


@_operation(lambda integers: Vector(types.float32)(integers))
def to_floats(builder: Any, integers: Any) -> Any:
    return builder.sitofp(integers, _FLOAT_LANES)


# Bits. Read as integers, floats that are not negative keep their order.


def _bitcast(source: Any, result: Any, llvm_result: Any) -> Any:
    return _operation(lambda _: result(source))(lambda builder, value: builder.bitcast(value, llvm_result))


bits_of_double = _bitcast(types.float64, types.int64, _INT64)
double_from_bits = _bitcast(types.int64, types.float64, ir.DoubleType())
bits_of_floats = _bitcast(Vector(types.float32), Vector(types.int32), _INT32_LANES)
floats_from_bits = _bitcast(Vector(types.int32), Vector(types.float32), _FLOAT_LANES)


@_lanewise
def as_exponent(builder: Any, doubles: Any) -> Any:
    """The powers of two whose exponent fields are the low bits of `doubles`."""
    words = ir.VectorType(_INT64, DOUBLES)
    return builder.bitcast(builder.shl(builder.bitcast(doubles, words), words([52] * DOUBLES)), _DOUBLE_LANES)


@_operation(lambda a, b: types.int64(a, a))
def at_most(builder: Any, a: Any, b: Any) -> Any:
    """An integer whose bit `i` says whether lane `i` of `a` is at most that of `b`."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(a.type.count)), _INT64)


@_operation(lambda bits: types.int64(types.int64))
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))


@_operation(lambda bits: types.int64(types.int64))
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


# Tags. A row's number or class is kept in the low bits of its distance, so that the two sort as one number.


def _word(vector: Vector) -> Any:
    return types.int32 if vector.lanes == FLOATS else types.int64


@_operation(lambda vector, tag, mask: vector(vector, _word(vector), _word(vector)))
def with_tag(builder: Any, vector: Any, tag: Any, mask: Any) -> Any:
    """`vector`, with the bits of each lane under `mask` replaced by `tag`."""
    tags = _repeated(builder, tag)
    cleared = builder.and_(builder.bitcast(vector, tags.type), _repeated(builder, builder.not_(mask)))
    return builder.bitcast(builder.or_(cleared, tags), vector.type)


@_operation(lambda counts, vector, tag, mask: counts(counts, counts, types.int32, types.int32))
def count_tags(builder: Any, counts: Any, vector: Any, tag: Any, mask: Any) -> Any:
    """`counts`, and one more in each int32 lane where the bits of `vector` under `mask` are `tag`."""
    same = builder.icmp_signed("==", builder.and_(vector, _repeated(builder, mask)), _repeated(builder, tag))
    return builder.add(counts, builder.zext(same, counts.type))


@_operation(lambda table, tagged, index, mask: Vector(types.float64)(table, tagged, types.intp, types.int64))
def look_up_tags(builder: Any, table: Any, tagged: Any, index: Any, mask: Any) -> Any:
    """The doubles of `table` at the tags of the vector that starts at `tagged[index]`."""
    words = builder.bitcast(builder.gep(tagged, [index]), _INT64.as_pointer())
    result = _DOUBLE_LANES(ir.Undefined)
    for lane in map(_INT32, range(DOUBLES)):
        tag = builder.and_(builder.load(builder.gep(words, [lane])), mask)
        result = builder.insert_element(result, builder.load(builder.gep(table, [tag])), lane)
    return result
