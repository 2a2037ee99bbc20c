"""What the compiler of an Intel GPU is asked for."""

from typing import NamedTuple

LARGE_BUFFER_BYTES = 1 << 32


class _Spelling(NamedTuple):
    # Otherwise float32's a / b is a * (1 / b), and the mean of 41 twos is not two.
    correct_rounding: str
    # A kernel that would spill gets twice the registers, where the GPU has that mode.
    more_registers: str
    # Before Xe-HPC, a buffer is otherwise addressed with 32 bits.
    large_buffers: str


_SPELLINGS = {
    "level_zero": _Spelling(
        "-ze-fp32-correctly-rounded-divide-sqrt",
        "-ze-intel-enable-auto-large-GRF-mode",
        "-ze-opt-greater-than-4GB-buffer-required",
    ),
    "opencl": _Spelling(
        "-cl-fp32-correctly-rounded-divide-sqrt",
        "-cl-intel-enable-auto-large-GRF-mode",
        "-cl-intel-greater-than-4GB-buffer-required",
    ),
}


def gpu_flags(interface: str, *, large_buffers: bool = False) -> str:
    """`interface` is what SYCL calls the device's back end."""
    flags = _SPELLINGS.get(interface)
    return " ".join(flags if large_buffers else flags[:-1]) if flags else ""
