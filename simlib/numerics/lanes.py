"""Eight single-precision numbers as one value inside a kernel, so that chains share each instruction.

LLVM lowers the vectors to whatever the processor has. Arrays are C-ordered float32, rows by WIDTH.
`plain_vectors` says in NumPy what each function does.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from simlib.numerics.plain_vectors import WIDTH, or_plain
from simlib.numerics.simd import ROWS, repeat, vector_row

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@or_plain
@intrinsic
def load(_context: Any, _array: Any, _row: Any) -> Any:
    return _LANES(ROWS, types.intp), lambda c, b, _s, args: b.load(
        vector_row(c, b, args[0], args[1], WIDTH), align=4
    )


@or_plain
@intrinsic
def store(_context: Any, _array: Any, _row: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[2], vector_row(context, builder, args[0], args[1], WIDTH), align=4)

    return types.void(ROWS, types.intp, _LANES), generate


@or_plain
@intrinsic
def fill(_context: Any, _number: Any) -> Any:
    return _LANES(types.float32), lambda _c, b, _s, args: repeat(b, args[0], WIDTH)


@or_plain
@intrinsic
def swap(_context: Any, _value: Any) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), [lane ^ 1 for lane in range(WIDTH)])
    return _LANES(_LANES), lambda _c, b, _s, args: b.shuffle_vector(args[0], args[0], order)


@or_plain
@intrinsic
def sqrt(_context: Any, _value: Any) -> Any:
    def generate(_c: Any, builder: Any, _signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v8f32"), args)

    return _LANES(_LANES), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_context: Any, _a: Any, _b: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda _c, b, _s, args: getattr(b, instruction)(*args)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)  # type: ignore


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
