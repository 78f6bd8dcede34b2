"""Vector registers for numba kernels.

LLVM will not keep a block of accumulators in registers by itself. These intrinsics emit its generic vector
types, which it lowers to whatever the CPU has, so no kernel names an instruction set. Lanes never mix in
arithmetic, so results do not depend on the width. Indices are flat positions in a C-ordered array, unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils, config
from numba.extending import models, overload, register_model

_FEATURES = vars(config)["CPU_FEATURES"]
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
_BITS = 512 if "+avx512f" in _FEATURES else 256
FLOATS = _BITS // 32
DOUBLES = _BITS // 64

intrinsic: Callable[[Any], Any] = extending.intrinsic  # callers leave out the first argument

_INDEX = ir.IntType(32)
_WORD = ir.IntType(64)


class Vector(types.Type):
    def __init__(self, element: types.Float) -> None:
        self.element = element
        self.lanes = _BITS // element.bitwidth
        super().__init__(f"Vector({element} x {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _repeated(builder: Any, value: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, value, _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INDEX, lanes), None))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=1)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, Vector(array.dtype)), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _repeated(builder, args[0], signature.return_type.lanes)

    return Vector(value)(value), emit


@intrinsic
def load_splat(typing: Any, array: Any, index: Any) -> Any:
    """One element in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return _repeated(builder, builder.load(builder.gep(data, [args[1]])), signature.return_type.lanes)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        name = f"llvm.fmuladd.v{a.lanes}f{a.element.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return builder.call(function, args)

    return a(a, a, a), emit


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(typing: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: build(builder, *args)

    return operation


def _extremum(name: str) -> Any:
    """Of two vectors or two numbers, neither NaN.

    As a comparison and a choice, LLVM would make a branch or a masked store of it, several times slower.
    """

    def build(builder: Any, a: Any, b: Any) -> Any:
        vector = isinstance(a.type, ir.VectorType)
        suffix = f"v{a.type.count}{a.type.element.intrinsic_name}" if vector else a.type.intrinsic_name
        kind = ir.FunctionType(a.type, [a.type] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
        return builder.call(function, [a, b], fastmath=("nnan", "nsz"))

    return _lanewise(build)


lesser, greater = _extremum("minnum"), _extremum("maxnum")


def _overload_operator(function: Any, instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))

    @overload(function)
    def for_vectors(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return operation(a, b)

        return apply if isinstance(a, Vector) and a == b else None


_OPERATORS = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
for _function, _instruction in _OPERATORS.items():
    _overload_operator(_function, _instruction)


@intrinsic
def at_most(typing: Any, a: Any, b: Any) -> Any:
    """An integer whose bit `i` says whether lane `i` of `a` is at most that of `b`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *args), ir.IntType(a.lanes))
        return builder.zext(bits, _WORD)

    return types.int64(a, a), emit


@intrinsic
def with_tag(typing: Any, vector: Any, tag: Any, mask: Any) -> Any:
    """Doubles whose bits under `mask` are replaced by `tag`: a value and its row then sort as one number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.bitcast(args[0], ir.VectorType(_WORD, vector.lanes))
        cleared = builder.and_(words, _repeated(builder, builder.not_(args[2]), vector.lanes))
        return builder.bitcast(builder.or_(cleared, _repeated(builder, args[1], vector.lanes)), args[0].type)

    return vector(vector, types.int64, types.int64), emit


@intrinsic
def look_up_tags(typing: Any, table: Any, tagged: Any, index: Any, mask: Any) -> Any:
    """The entries of `table` at the tags of the vector that starts at `tagged[index]`."""
    vector = Vector(table.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entries = context.make_array(table)(context, builder, args[0]).data
        first = builder.gep(context.make_array(tagged)(context, builder, args[1]).data, [args[2]])
        words = builder.bitcast(first, _WORD.as_pointer())
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in map(_INDEX, range(vector.lanes)):
            tag = builder.and_(builder.load(builder.gep(words, [lane])), args[3])
            result = builder.insert_element(result, builder.load(builder.gep(entries, [tag])), lane)
        return result

    return vector(table, tagged, types.intp, types.int64), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def double_from_bits(typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda context, builder, _, args: builder.bitcast(
        *args, ir.DoubleType()
    )


@intrinsic
def bits_of_double(typing: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda context, builder, _, args: builder.bitcast(*args, _WORD)
