"""LLVM intrinsics for a population count and a vector multiply-add, for which numba would otherwise emit loops."""

from typing import Any

from llvmlite import ir
from numba import extending, types

LANE_COUNT = 8
# numba's annotation would require callers to pass the typing context, which numba supplies itself.
intrinsic: Any = extending.intrinsic


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """Return the number of set bits in the unsigned integer `word`."""
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def add_scaled(_: Any, target: Any, target_start: Any, source: Any, source_start: Any, scale: Any) -> Any:
    """Add `scale` × the LANE_COUNT floats at `source[source_start]` to those at `target[target_start]`.

    Both arrays must be one-dimensional, contiguous and float64. Bounds are not checked.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), LANE_COUNT)

        def get_pointer(argument_index: int) -> Any:
            array = context.make_array(signature.args[argument_index])(context, builder, arguments[argument_index])
            return builder.bitcast(builder.gep(array.data, [arguments[argument_index + 1]]), vector.as_pointer())

        scales = ir.Constant(vector, None)
        for lane in range(LANE_COUNT):
            scales = builder.insert_element(scales, arguments[4], ir.IntType(32)(lane))
        scaled = builder.fmul(scales, builder.load(get_pointer(2), align=8))
        builder.store(builder.fadd(builder.load(get_pointer(0), align=8), scaled), get_pointer(0), align=8)

    return types.void(target, types.intp, source, types.intp, types.float64), generate_code
