"""Vector instructions for kernels whose rows are too short for the compiler to vectorise unaided.

`plain_vectors` says in NumPy what each does.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from simlib.numerics.plain_vectors import LANES, TABLE_ROWS, or_plain

ROWS = types.Array(types.float32, 2, "C")


def aligned(*shape: int) -> np.ndarray:
    """Single-precision zeros that start on a cache line."""
    size = math.prod(shape)
    flat = np.zeros(size + LANES, np.float32)
    skip = -(flat.ctypes.data // 4) % LANES
    return flat[skip : skip + size].reshape(shape)


def _row(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> tuple[Any, Any]:
    """The address and length of one row of a C-ordered matrix."""
    matrix = context.make_array(kind)(context, builder, array)
    width = builder.extract_value(matrix.shape, 1)
    return builder.gep(matrix.data, [builder.mul(index, width)]), width


def _vector(builder: Any, address: Any, element: Any, lanes: int) -> Any:
    return builder.bitcast(address, ir.VectorType(element, lanes).as_pointer())


def vector_row(context: Any, builder: Any, array: Any, index: Any, lanes: int) -> Any:
    """The address of one row of a ROWS matrix that is `lanes` wide, as a vector."""
    data = context.make_array(ROWS)(context, builder, array).data
    return builder.gep(_vector(builder, data, ir.FloatType(), lanes), [index])


def repeat(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with one value in every lane."""
    vector = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    for lane in range(lanes):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _is_matrix(kind: Any, dtype: Any) -> bool:
    return kind.ndim == 2 and kind.layout == "C" and kind.dtype == dtype


@or_plain
@intrinsic
def add_row(_context: Any, y: Any, _i: Any, _a: Any, x: Any, _j: Any) -> Any:
    if not (_is_matrix(y, types.float64) and _is_matrix(x, types.float64)):
        return None

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        target, width = _row(context, builder, y, args[0], args[1])
        source, _ = _row(context, builder, x, args[3], args[4])
        whole = builder.and_(width, width.type(-8))
        for start, stop, lanes in ((width.type(0), whole, 8), (whole, width, 1)):
            factor = repeat(builder, args[2], lanes)
            with cgutils.for_range_slice(builder, start, stop, width.type(lanes)) as (c, _):
                to, of = (
                    _vector(builder, builder.gep(p, [c]), ir.DoubleType(), lanes) for p in (target, source)
                )
                term = builder.fmul(factor, builder.load(of, align=8), flags=["contract"])
                builder.store(builder.fadd(builder.load(to, align=8), term, flags=["contract"]), to, align=8)

    return types.void(y, types.intp, types.float64, x, types.intp), build


@or_plain
@intrinsic
def combine_rows(_context: Any, y: Any, _i: Any, _a: Any, _b: Any, x: Any, _j: Any, _k: Any) -> Any:
    if not (_is_matrix(y, types.float32) and _is_matrix(x, types.float32)):
        return None

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        def row(array: Any, index: Any) -> Any:
            return vector_row(context, builder, array, index, LANES)

        terms = [
            builder.fmul(repeat(builder, factor, LANES), builder.load(row(args[4], index), align=4))
            for factor, index in ((args[2], args[5]), (args[3], args[6]))
        ]
        builder.store(builder.fadd(*terms), row(args[0], args[1]), align=4)

    return types.void(y, types.intp, types.float32, types.float32, x, types.intp, types.intp), build


@or_plain
@intrinsic
def add_lookups(_context: Any, sums: Any, _i: Any, tables: Any, _word: Any, _one: Any) -> Any:
    if not (_is_matrix(sums, types.float32) and _is_matrix(tables, types.float32)):
        return None

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        word, whole = args[3], args[3].type
        target = vector_row(context, builder, args[0], args[1], LANES)
        totals = [builder.load(target, align=4)]
        for k in range(8):
            code = builder.and_(builder.lshr(word, whole(8 * k)), whole(255))
            address = vector_row(context, builder, args[2], builder.add(code, whole(TABLE_ROWS * k)), LANES)
            totals.append(builder.load(address, align=4))
        chains, one = [totals[0], totals[1]], repeat(builder, args[4], LANES)
        for k, total in enumerate(totals[2:]):
            term = builder.fmul(total, one, flags=["contract"]) if k % 2 else total
            chains[k % 2] = builder.fadd(chains[k % 2], term, flags=["contract"])
        builder.store(builder.fadd(*chains), target, align=4)

    return types.void(sums, types.intp, tables, types.uint64, types.float32), build
