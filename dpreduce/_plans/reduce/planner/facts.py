"""What the planners ask of a task's operator, whether it is compiled or generated."""

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.plan import Task
from dpreduce._kernels import catalogue
from dpreduce._kernels.operators import OPERATORS

ATOMIC_STATE_BYTES = 8  # the most of a generated operator


def state_bytes(task: Task) -> int:
    """At most."""
    return task.generated.nbytes if task.generated else OPERATORS[task.operator].state_bytes


def register_bytes(task: Task) -> int:
    """Roughly what one state takes of a GPU's registers."""
    return state_bytes(task) * (8 if task.generated else size_of(task.types.value)) // 8


def is_indexed(task: Task) -> bool:
    """Whether the kernel counts the indices. A generated operator has them in its samples."""
    return OPERATORS[task.operator].indexed and not task.generated


def is_costly(task: Task) -> bool:
    """Whether the task does so much work for each byte that a GPU should keep every item busy, even
    if it must then read each row in short pieces."""
    return task.item_size == 1 or state_bytes(task) > (8 if task.loaded else 16)


def has_atomics(task: Task) -> bool:
    fits = not task.generated or task.generated.nbytes <= ATOMIC_STATE_BYTES
    return OPERATORS[task.operator].atomic and fits


def most_columns(task: Task, device: Device) -> int:
    if task.generated:
        return task.generated.columns
    return catalogue.most_columns(task.operator, task.types, device.kernels.sub_group_size)


def widest_line(task: Task) -> int:
    """The results that one of a GPU's loads across them can serve."""
    return 4 if task.generated else catalogue.widest_line(task.operator, task.types)
