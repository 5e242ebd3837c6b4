"""A matrix row as one SIMD value, for use inside numba functions.

numba compiles a short loop over channels to scalar code, ten times slower than the processor can go. LLVM's vector
types take any width and suit any processor, so the kernels are written on those. Matrices must be C-contiguous.
numba's cache does not notice a change to this file: delete `__pycache__` beside it afterwards.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # its type hints describe the definition, not the calls


class Lanes(types.Type):
    def __init__(self, element: types.Type, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"Lanes({element}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.element).get_value_type(), lanes.width))


def _row_address(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(data, [builder.mul(index, index.type(lanes.width))])
    return builder.bitcast(start, context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def row(_typing: Any, matrix: Any, index: Any, width: Any) -> Any:
    """matrix[index]; `width` must be known when compiling."""
    lanes = Lanes(matrix.dtype, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _row_address(context, builder, signature, args, lanes)
        return builder.load(address, typ=context.get_value_type(lanes), align=4)

    return lanes(matrix, index, width), generate


@intrinsic
def set_row(_typing: Any, matrix: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_address(context, builder, signature, args, lanes), align=4)

    return types.void(matrix, index, lanes), generate


@intrinsic(prefer_literal=True)
def filled(_typing: Any, value: Any, width: Any) -> Any:
    lanes = Lanes(value, width.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        blank = context.get_value_type(lanes)(ir.Undefined)
        first = builder.insert_element(blank, args[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, lanes.width)(None))

    return lanes(value, width), generate


@intrinsic
def where(_typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen(condition, chosen, otherwise), lambda _context, builder, _signature, args: builder.select(*args)


@intrinsic
def lane_sum(_typing: Any, lanes: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        zero = ir.FloatType()(0)
        kind = ir.FunctionType(zero.type, [zero.type, args[0].type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{lanes.width}f32")
        return builder.call(reduce, [zero, args[0]], fastmath=("reassoc",))

    return types.float32(lanes), generate


def _define(operation: Any, build: Callable[..., Any], *, compares: bool = False) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        result = Lanes(types.boolean, left.width) if compares else left
        return result(left, right), lambda _context, builder, _signature, args: build(builder, *args)

    @overload(operation)
    def implement(left, right):  # type: ignore[no-untyped-def]  # numba wants the lambda's signature, annotations too
        return (lambda left, right: apply(left, right)) if isinstance(left, Lanes) and left == right else None


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.gt, lambda builder, left, right: builder.fcmp_ordered(">", left, right), compares=True)
_define(operator.eq, lambda builder, left, right: builder.icmp_signed("==", left, right), compares=True)
