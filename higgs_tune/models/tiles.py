"""A small matrix product for numba, held in vector registers.

BLAS would pack both matrices anew for each of kNN's many thin products. Here the training rows are packed once.
Numba's cache watches only `neighbours.py`, so touch that file after a change here.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

# Twelve registers hold the sums of a tile.
HEIGHT = 6
LANES = 32 if config.CPU_NAME is None and "+avx512f" in get_host_cpu_features() else 16  # type: ignore[attr-defined]


@intrinsic
def multiply_tile(_: Any, points: Any, top: Any, panels: Any, panel: Any, out: Any, start: Any, stride: Any) -> Any:
    """`points[top : top + HEIGHT] @ panels[panel]`, written to the flat `out` from `start`, with rows `stride` apart.

    The arrays are contiguous float32, and a panel is columns × LANES. No index is checked.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        points, panels, out = (
            context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 2, 4)
        )
        top, panel, start, stride = (arguments[at] for at in (1, 3, 5, 6))
        columns, whole = builder.extract_value(points.shape, 1), top.type
        vector, lanes = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)

        def address(array: Any, row: Any, length: Any, offset: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, length), offset)])

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(HEIGHT)]
        with cgutils.for_range(builder, columns) as column:
            place = address(panels, builder.add(builder.mul(panel, columns), column.index), whole(LANES), whole(0))
            rows = builder.load(builder.bitcast(place, vector.as_pointer()), align=4)
            for line, total in enumerate(sums):
                value = builder.load(address(points, builder.add(top, whole(line)), columns, column.index))
                first_lane = builder.insert_element(vector(None), value, whole(0))
                product = builder.fmul(
                    rows, builder.shuffle_vector(first_lane, first_lane, lanes(None)), flags=["contract"]
                )
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for line, total in enumerate(sums):
            place = address(out, whole(line), stride, start)
            builder.store(builder.load(total), builder.bitcast(place, vector.as_pointer()), align=4)

    return types.void(points, types.intp, panels, types.intp, out, types.intp, types.intp), generate
