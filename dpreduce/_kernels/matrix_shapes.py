"""The instances of MatrixProduct, in gemm/matrix_product.hpp. The build checks their sizes."""

from typing import NamedTuple


class MatrixShape(NamedTuple):
    kind: str  # the end of its kernels' names
    unit: str  # as C++ names it
    rows: int
    columns: int
    teams: int
    stages: int
    groups_per_unit: int = 1  # that its registers and local memory allow, on Hopper


_USUAL, _HOPPERS = "SubGroupUnit", "WarpgroupUnit<{}>"
# Those that any GPU with the instruction runs keep to 99 KB, as compute capability 8.6 does.
MMA = (
    MatrixShape("matrix1", _USUAL, 128, 128, 1, 3, 2),
    MatrixShape("matrix2", _USUAL, 64, 64, 2, 4, 2),
)
# With a small K, one work-group's epilogue has to overlap another's product. With a large one, a
# wide tile has to spare the caches.
WGMMA = (
    MatrixShape("hopper128", _HOPPERS.format(0), 128, 128, 1, 3, 2),
    MatrixShape("hopper256", _HOPPERS.format(1), 128, 256, 1, 4),
)
DPAS = (
    MatrixShape("matrix1", _USUAL, 256, 64, 1, 2),
    MatrixShape("matrix2", _USUAL, 128, 64, 2, 2),
)
BY_TARGET = {"ptx": MMA + WGMMA, "spirv": DPAS, "xe": DPAS}
BY_UNIT = {"mma.sync": MMA, "wgmma": WGMMA + MMA[1:], "DPAS": DPAS, "emulated DPAS": DPAS}
KINDS = frozenset(shape.kind for shapes in BY_TARGET.values() for shape in shapes)
