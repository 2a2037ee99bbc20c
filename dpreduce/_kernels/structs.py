"""The structs, enums and constants that Python shares with C++.

The build asserts every offset, size and value here against the headers.
"""

import struct
from collections.abc import Mapping

from dpreduce._core.codes import part_of, size_of

STRUCTS: list["Struct"] = []


class Struct:
    """Each keyword is a field, with its letter of the `struct` module or its own Struct."""

    def __init__(self, name: str, /, **fields: "str | Struct") -> None:
        self.name, self.offsets, self.sizes = name, dict[str, int](), dict[str, int]()
        letters, end, self.alignment = "=", 0, 1
        self._blanks: dict[str, bytes | int] = {}
        self._inner = {field: kind for field, kind in fields.items() if isinstance(kind, Struct)}
        for field, kind in fields.items():
            letter = kind if isinstance(kind, str) else f"{kind.size}s"
            self.sizes[field] = size = struct.calcsize(f"={letter}")
            alignment = min(size, 8) if isinstance(kind, str) else kind.alignment
            letters += f"{-end % alignment}x{letter}"
            self.offsets[field] = end = end + -end % alignment
            end, self.alignment = end + size, max(self.alignment, alignment)
            self._blanks[field] = b"" if letter.endswith("s") else 0
        self._packer = struct.Struct(f"{letters}{-end % self.alignment}x")
        self.size: int = self._packer.size
        STRUCTS.append(self)

    def pack(self, **values: bytes | int) -> bytes:
        """A field that is not given is zero."""
        try:
            return self._packer.pack(*(self._blanks | values).values())
        except struct.error:
            raise ValueError("this call is too large: its sizes overflow a kernel's") from None

    def place_of(self, path: str) -> tuple[int, int]:
        """The offset and size of a field, or of one inside it, such as "kept.inner.size"."""
        field, _, rest = path.partition(".")
        offset, size = self._inner[field].place_of(rest) if rest else (0, self.sizes[field])
        return self.offsets[field] + offset, size


def _each(letter: str, fields: str) -> Mapping[str, str]:
    return dict.fromkeys(fields.split(), letter)


_BITS = "8s"  # a number of the kernel's own type

FORMAT = Struct("Format", **_each("B", "kind bytes swapped unused"))
DIM = Struct("Dim", **_each("q", "size stride step"))
DIMS = Struct(
    "Dims", inner=DIM, second=DIM, last=DIM, outer_count="q", outer_rank="i", table_start="i"
)
SCALING = Struct("Scaling", divisor_bits=_BITS, **_each("I", "divide root variant"))
OUTPUT = Struct(
    "Output",
    initial_bits=_BITS,
    spare_words="16s",
    **_each("q", "plane_length origin"),
    format=FORMAT,
    **_each("I", "has_initial fields"),
    **_each("H", "spare keeps_state"),
)
PROBLEM = Struct(
    "Problem",
    kept=DIMS,
    reduced=DIMS,
    first_job="q",
    scaling=SCALING,
    output=OUTPUT,
    **_each("I", "inner_splits outer_splits finish"),
    dense="H",
    **_each("B", "loaded twin"),
)
STATE_WORK = Struct("StateWork", problem=PROBLEM, **_each("q", "count per_job step"))
GROUP_SCHEDULE = Struct(
    "GroupSchedule",
    **_each("q", "tiles lines_per_row lines"),
    **_each("I", "spacing_log2 inner_log2 outer_log2 column_spacing_log2 tree cluster_log2"),
)
ROW_SCHEDULE = Struct(
    "RowSchedule",
    **_each("q", "tiles rows rounds"),
    **_each("I", "per_item team_log2 spacing_log2 cluster_log2 lookahead wide_terms"),
)
SHORT_ROW_SCHEDULE = Struct(
    "ShortRowSchedule",
    tiles_per_row="q",
    **_each("I", "tile_bytes results_per_tile cell cell_inverse segments sharers_log2 pitch"),
)
SIMD_SCHEDULE = Struct(
    "simd::Schedule",
    **_each("q", "tiles tiles_per_row tiles_per_job inner_chunk outer_chunk"),
    **_each("i", "columns fold cell lookahead quarters"),
)
GPU_WORK = Struct("Work<GroupSchedule>", problem=PROBLEM, schedule=GROUP_SCHEDULE)
SIMD_WORK = Struct("Work<simd::Schedule>", problem=PROBLEM, schedule=SIMD_SCHEDULE)
HOST_INPUTS = Struct("HostInputs", load_rows="Q", steps="Q", words="Q", scalars="Q", arrays="256s")
MAP_WORK = Struct("map::Work", **_each("q", "first_job rows length piece pieces"), team_log2="I")

GEMM_STRIDES = Struct("gemm::Strides", **_each("q", "outer_batch inner_batch row column"))
GEMM_OPERAND = Struct(
    "gemm::Operand", strides=GEMM_STRIDES, format=FORMAT, **_each("H", "rows_are_closer dense")
)
GEMM_PROBLEM = Struct(
    "gemm::Problem",
    **dict.fromkeys(("a", "b", "c", "bias", "out"), GEMM_OPERAND),
    **_each("q", "copy_stride rows columns depth inner_batches job_rows job_columns job_depth"),
    **_each("q", "row_jobs column_jobs depth_jobs first_job jobs index_origin"),
    index=GEMM_STRIDES,
    scaling=SCALING,
    **_each("I", "reducer negated whole writes named_barriers differences"),
    neighbours="q",
)
GEMM_CALL = Struct(
    "gemm::Call", **_each("q", "a b c bias out"), **_each(_BITS, "alpha_bits beta_bits")
)

# A framed kernel's Work starts with this.
_PASS = {"pass": Struct("Pass", **_each("q", "first_group jobs"), **_each("I", "variant stage"))}
GROUP_WORK = Struct(
    "groups::Work",
    **_PASS,
    problem=PROBLEM,
    **_each("q", "outer length inner groups step piece pieces width tiles per_job slot_bytes"),
    **_each("q", "level marks_at order_at"),
    **_each("I", "wide_indices skips_empty"),
)
SORT_WORK = Struct(
    "groups::SortWork",
    **_PASS,
    **_each("q", "length groups piece pieces from_at to_at counts_at"),
    shift="I",
)
BIN_WORK = Struct("groups::BinWork", **_PASS, **_each("q", "length bins piece"))
SELECT_WORK = Struct(
    "order::SelectWork",
    **_PASS,
    **_each("q", "slices length wanted slice_step step per_job slot_bytes"),
    **_each("q", "first_slice panel piece pieces copies targets_at"),
    **_each("I", "shift bits round team_log2 spacing_log2 keys rank_row interpolates"),
    format=FORMAT,
)
TOP_WORK = Struct(
    "order::TopWork",
    **_PASS,
    **_each("q", "slices length k capacity pitch piece pieces per_job level"),
    **_each("I", "resumes finishes keeps inverted keys"),
    format=FORMAT,
)
SCAN_WORK = Struct(
    "scan::Work",
    **_PASS,
    problem=PROBLEM,
    **_each("q", "outer length inner first_result outer_step step inner_step piece pieces"),
    **_each("q", "width tiles per_job slot_bytes"),
    **_each("q", "window after min_count block blocks earlier_at"),
    neutral_bits=_BITS,
    **_each("I", "averages resumes carries linked reduces team_log2 share starts cut_off"),
)
GENERATED_GEMM_WORK = Struct(
    "gemm::GeneratedWork", **_PASS, problem=GEMM_PROBLEM, unit="q", top=TOP_WORK
)
(PASS,) = _PASS.values()

# Each member's name, less its "k", in order.
ENUMS = {
    "Format::Kind": "Bool Signed Unsigned Float BFloat",
    "Finish": "None FirstPass SecondPass LastGroup Atomic Apply",
    "Field": "Sum Mean Var Std Min Max Ptp ArgMin ArgMax CountNonzero "
    "NanSum NanMean NanVar NanStd NanMin NanMax NanArgMin NanArgMax Count",
    "gemm::Reducer": "None Sum Max ArgMax LogSumExp",
    "gemm::Ending": "Stores Reduces KeepsLeast",
    "gemm::Writes": "Results States MergedStates",
    "groups::Variant": "Tables Segments ColumnTables ColumnSegments Sorted Atomics",
    "groups::Stage": "Read Join Finish Clear",
    "groups::SortStage": "Count Sum Move Offsets",
    "order::Keys": "Floats Signed Unsigned",
    "order::Selection": "Held HeldAcross Radix",
    "order::SelectStage": "Hold Clear Count Narrow",
    "order::RankRow": "First ByCount BySlice",
    "order::TopVariant": "Along Across ShortLists LongLists",
    "order::TopStage": "Read Merge",
    "scan::Variant": "Across Along PlainAcross PlainAlong DenseAlong "
    "TotalAcross TotalAlong TotalDense ByRows",
    "scan::Stage": "Total Link Write Lead Clear LookBack",
}
MOST_ARRAYS, PLANE_PITCH = 32, 4096 + 192
MAP_UNIT, MAP_BATCH, MOST_PHASES, MOST_HELD_VALUES = 4, 8, 4, 6
FRAME_BUFFERS, FAN_IN, MOST_STRIP_COLUMNS, SORT_DIGIT_BITS = 3, 64, 256, 8
TABLE_WORDS, MOST_TABLE_GROUPS, MOST_TABLE_STATE_BYTES = 8192, 64, 40
EXACT_WORDS, ATOMIC_BATCH = 34, 4
MOST_DIGIT_BITS, SPARE_COUNTS, TARGET_BYTES = 11, 24, 24
ENTRY_BYTES, LISTS_IN_MERGE, TOP_GROUP_SIZE, SHORT_LIST = 16, 64, 128, 128
SCAN_GROUP_SIZE, SCAN_LEVELS, SCAN_HELD_BYTES = 128, 4, 256
# Of a product with a generated epilogue.
TILE_PITCH_BYTES, TEAM_DEPTH, EPILOGUE_WORDS, MOST_KEPT, MOST_SLOTS = 1024 + 64, 8, 12, 32, 16
# Of a generated operator. The steps are in the order of generated/steps.hpp.
MOST_STATE_BYTES, MOST_PLANES, TILE_STATE_BYTES, MOST_NUMBERS = 136, 17, 32 << 10, 128
STEPS = (
    *("clear", "absorb", "stream", "sweep", "merge", "move", "collapse", "write", "spread"),
    *("advance", "store", "blank", "slide", "turn", "scatter"),
)
HELD_BYTES_PER_LANE = 4  # times the size of a sub-group, is what an item holds of a slice
CONSTANTS = {
    "kMostArrays": MOST_ARRAYS,
    "kPlanePitch": PLANE_PITCH,
    "map::kUnit": MAP_UNIT,
    "kFrameBuffers": FRAME_BUFFERS,
    "groups::kFanIn": FAN_IN,
    "groups::kMostStripColumns": MOST_STRIP_COLUMNS,
    "groups::kDigitBits": SORT_DIGIT_BITS,
    "order::kMostDigitBits": MOST_DIGIT_BITS,
    "order::kSpareCounts": SPARE_COUNTS,
    "sizeof(order::Target)": TARGET_BYTES,
    "sizeof(order::Entry)": ENTRY_BYTES,
    "order::kListsInMerge": LISTS_IN_MERGE,
    "scan::kGroupSize": SCAN_GROUP_SIZE,
    "generated::kMostStateBytes": MOST_STATE_BYTES,
    "generated::kTileStateBytes": TILE_STATE_BYTES,
    "gemm::kTilePitchBytes": TILE_PITCH_BYTES,
    "simd::kMostPlanes": MOST_PLANES,
}
# By the name of the source file that can check them.
GPU_CONSTANTS = {
    "generated": {"kMostNumbers": MOST_NUMBERS},
    "epilogue": {
        "gemm::kTeamDepth": TEAM_DEPTH,
        "gemm::kEpilogueWords": EPILOGUE_WORDS,
        "gemm::kMostKept": MOST_KEPT,
        "gemm::kMostSlots": MOST_SLOTS,
    },
    "map": {
        "map::kBatch": MAP_BATCH,
        "map::kMostPhases": MOST_PHASES,
        "map::kMostHeldValues": MOST_HELD_VALUES,
    },
    "groups": {
        "groups::kTableWords": TABLE_WORDS,
        "groups::kMostTableGroups": MOST_TABLE_GROUPS,
        "groups::kMostTableStateBytes": MOST_TABLE_STATE_BYTES,
        "groups::kExactWords": EXACT_WORDS,
        "groups::kAtomicBatch": ATOMIC_BATCH,
    },
    "scans": {"scan::kLevels": SCAN_LEVELS, "scan::kHeldBytes": SCAN_HELD_BYTES},
    "order": {
        "order::kHeldBytes / target::kSubGroupSize": HELD_BYTES_PER_LANE,
        "order::kTopGroupSize": TOP_GROUP_SIZE,
        "order::kShortList": SHORT_LIST,
    },
}


def member(enum: str, name: str) -> int:
    """Case and underscores do not count."""
    return ENUMS[enum].lower().split().index(name.replace("_", ""))


def pack_format(code: str, swapped: bool = False) -> bytes:
    part = part_of(code)
    return FORMAT.pack(kind="biufh".index(part[0]), bytes=size_of(part), swapped=swapped)
