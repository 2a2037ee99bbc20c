"""Plans a search for the k best elements of each slice. `top_k` and `gemm` share it."""

from typing import Any, NamedTuple

from dpreduce._core.codes import is_float
from dpreduce._core.devices import Device
from dpreduce._core.pickling import result_type
from dpreduce._core.plan import ceil_div, power_above
from dpreduce._kernels import expression as ex
from dpreduce._kernels import structs
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.framed_catalogue import topping
from dpreduce._plans.shared import keys
from dpreduce._plans.shared.framed import CPU_JOB_ELEMENTS, CPU_JOBS, Framed, Stage, aligned

MODES = ("largest", "smallest")
MOST_K = 1 << 30
MOST_LANES = 16  # of a CPU's vector of keys
ELEMENTS_PER_ENTRY = 64  # in a piece, for each entry of its list
SHORTEST_GPU_PIECE = 4096


@result_type
class TopK(NamedTuple):
    values: Any
    indices: Any


@result_type
class Neighbours(NamedTuple):
    distances: Any
    indices: Any


class TopTask(NamedTuple):
    element: str
    written: str
    slices: int
    length: int
    k: int
    largest: bool
    across: bool = False  # neighbours in memory belong to different slices
    in_parts: bool = False  # more launches follow, each with more of every slice
    squares: bool = False  # the elements are sums of squares, and so are never negative
    roots: bool = False  # it ranks and writes their roots

    @property
    def key(self) -> Expression:
        """Of the first array's element."""
        if is_float(self.element):
            return self.key_of(ex.element(0, self.element).re)
        return ~keys.key_of(self.element) if self.largest else keys.key_of(self.element)

    def key_of(self, x: Expression, nan: int | None = None) -> Expression:
        """Of a float. `nan` is the key of NaN, if that is not to be the last."""
        code = keys.key_code(x.code)
        if self.squares:
            x = ex.square_root(x) if self.roots else x
            key = ex.select(ex.equal(x, x), ex.reinterpret(x, code), nan or keys.last_key(code))
        else:
            key = keys.key_of_float(x, one_zero=True, nan=nan)
        return ~key if self.largest else key


def is_largest(mode: object) -> bool:
    if not isinstance(mode, str) or mode not in MODES:
        raise ValueError(f"unknown mode {mode!r}; choose from {', '.join(MODES)}")
    return mode == "largest"


def require_enough(k: int, length: int) -> None:
    if k > length:
        raise ValueError(f"k={k} is more than the {length} elements along the axis")
    if k > MOST_K:
        raise ValueError(f"k must be at most {MOST_K:,}, not {k:,}")


def plan_top(task: TopTask, device: Device, on_gpu: bool, pieces: int | None = None) -> Framed:
    """`pieces` is given if another kernel does the first stage, and leaves so many lists."""
    slices, length, k, lanes = task.slices, task.length, task.k, device.kernels.sub_group_size
    if on_gpu:
        capacity, size = power_above(k + max(k, lanes)), structs.TOP_GROUP_SIZE
        is_short = capacity <= structs.SHORT_LIST
        variant, step, least = "short_lists" if is_short else "long_lists", 1, SHORTEST_GPU_PIECE
        workers = device.compute_units * device.kernels.items_per_unit // lanes
    else:
        capacity, size, is_short, workers = k, None, False, CPU_JOBS
        variant, step = ("across", MOST_LANES) if task.across else ("along", 1)
        least = CPU_JOB_ELEMENTS // step
    shortest = max(least, ELEMENTS_PER_ENTRY * capacity)
    pieces = pieces or max(min(length // shortest, workers // ceil_div(slices, step)), 1)
    piece, keeps = ceil_div(length, pieces), pieces > 1 or task.in_parts
    per_job = 1 if on_gpu else ceil_div(CPU_JOB_ELEMENTS, piece)
    if not keeps and not is_short:  # a job reuses its list
        per_job = max(per_job, ceil_div(slices, workers))
    per_job = aligned(per_job, step)
    jobs, per_group = ceil_div(slices, per_job) * pieces, (size or lanes) // lanes
    stages, level = [Stage("read", jobs, per_group, {"finishes": pieces == 1})], 1
    while level < pieces:
        blocks = ceil_div(pieces, level * structs.LISTS_IN_MERGE)
        own = {"level": level, "per_job": 1, "resumes": True, "finishes": blocks == 1}
        stages.append(Stage("merge", slices * blocks, per_group, own))
        level *= structs.LISTS_IN_MERGE
    lists = slices * pieces if keeps else 0 if is_short else jobs * step
    pitch = 1 + (k if is_short else capacity)
    fields: dict[str, int | bytes] = {
        "slices": slices, "length": length, "k": k, "capacity": capacity, "pitch": pitch,
        "piece": piece, "pieces": pieces, "per_job": per_job, "keeps": keeps,
        "inverted": task.largest, "keys": keys.kind_of_keys(task.element),
        "format": structs.pack_format(task.written),
    }  # fmt: skip
    return Framed(
        topping(keys.key_code(task.element)),
        variant,
        stages,
        fields,
        size,
        lists * pitch * structs.ENTRY_BYTES,
        "sub_group" if on_gpu else "item",
        pieces,
        "each piece keeps its best elements so far, and lets in only those that beat the worst",
        variant == "across",
    )


def for_part(plan: Framed, length: int, *, first: bool, last: bool) -> Framed:
    """The launches for so many more elements of each slice. No part is longer than the plan's."""
    read, *merges = plan.stages
    read = read._replace(fields={"resumes": not first, "finishes": last and not merges})
    return plan._replace(stages=[read, *merges * last], fields={**plan.fields, "length": length})
