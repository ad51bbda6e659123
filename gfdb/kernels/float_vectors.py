"""What vectors of floats can do beyond the operators. Nothing here reorders a sum."""

from typing import Any

from llvmlite import ir

from gfdb.kernels.jit import intrinsic
from gfdb.kernels.registers import call_llvm


def _lane_by_lane(name: str) -> Any:
    def definition(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return call_llvm(builder, name, vector.llvm, *values)

        return vector(vector), emit

    return intrinsic(definition)


def _across_lanes(combine: Any) -> Any:
    def definition(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            [value], index = values, ir.IntType(32)
            while (half := value.type.count // 2) >= 1:
                picks = (list(range(start, start + half)) for start in (0, half))
                orders = map(ir.VectorType(index, half), picks)
                value = combine(builder, *(builder.shuffle_vector(value, value, o) for o in orders))
            return builder.extract_element(value, index(0))

        return vector.element(vector), emit

    return intrinsic(definition)


absolute, square_root = _lane_by_lane("fabs"), _lane_by_lane("sqrt")
lane_sum = _across_lanes(lambda builder, first, second: builder.fadd(first, second))
lane_minimum = _across_lanes(
    lambda builder, first, second: builder.select(
        builder.fcmp_ordered("<", second, first), second, first
    )
)


@intrinsic
def multiply_add(typing: Any, first: Any, second: Any, addend: Any) -> Any:
    """`first * second + addend`, in one instruction where there is one; `second` may be plain."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = first.coerce(context, builder, values[1], second)
        return call_llvm(builder, "fmuladd", first.llvm, values[0], factor, values[2])

    return first(first, second, addend), emit
