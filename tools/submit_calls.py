"""check_intel_driver.py's child, beside one absent GPU: `submit_calls.py GPU TEXT TURN TURNS`."""

import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import dpctl
import dpnp
from driver_calls import Empty, calls
from intel_gpus import Gpu, gpu_named

import dpreduce as dr
from dpreduce._backends import sycl, sycl_builds
from dpreduce._core.options import Options
from dpreduce._plans.gemm import first_use
from dpreduce._runtime.repeat import forget_plans

# Their drivers check the number of arguments alone. The other GPUs are given the same lists.
TAKE_ANY_KIND = ("bmg-g21", "ptl-h")


class WatchedQueue(dpctl.SyclQueue):  # type: ignore[misc]
    """Counts what dpreduce submits. dpnp's own kernels do not come this way."""

    submitted = 0
    spoil: Callable[[list[Any]], list[Any]] = list  # for the controls

    def submit_async(self, kernel: Any, arguments: list[Any], *others: Any) -> Any:
        arguments = self.spoil(arguments)
        # The driver refuses one too many. For one too few it takes what an earlier launch left.
        if len(arguments) < kernel.num_args:
            raise TypeError(f"{len(arguments)} arguments for a kernel of {kernel.num_args}")
        event = super().submit_async(kernel, arguments, *others)
        self.submitted += 1
        return event


def fault_of(run: Callable[[], Any], queue: WatchedQueue) -> str:
    before = queue.submitted
    try:
        run()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "" if queue.submitted > before else "it submitted no kernel"


def description_faults(gpu: Gpu, queue: Any) -> Iterator[str]:
    listed, device = gpu.device, queue.sycl_device
    found = sycl.describe(queue, Options())._replace(name=listed.name, processor=listed.processor)
    if (found, device.local_mem_size) != (listed, gpu.slm_bytes):
        yield f"the driver describes {found}, with {device.local_mem_size} B of SLM"


def control_faults(gpu: Gpu, queue: WatchedQueue, empty: Empty) -> Iterator[str]:
    """Breaks a sum in ways that the check has to notice."""
    spoiled = functools.partial(mock.patch.object, queue, "spoil")
    controls = {
        "an argument too many": spoiled(lambda own: [*own, own[-1]]),
        "an argument too few": spoiled(lambda own: own[:-1]),
        "a fallback to the host": mock.patch.object(sycl_builds, "_built", return_value=None),
    }
    if gpu.name not in TAKE_ANY_KIND:
        controls["a struct in a pointer's place"] = spoiled(lambda own: own[::-1])
    for name, breakage in controls.items():
        forget_plans()
        with breakage:
            if not fault_of(lambda: dr.sum(empty((64, 512), "f4"), 1), queue):
                yield f"{name} went unnoticed"


def main(name: str, only: str, turn: str, turns: str) -> int:
    warnings.filterwarnings("error", "dpreduce", RuntimeWarning)
    first_use.UNPROVEN = ()  # with nothing run, its trial would compare garbage
    gpu, queue = gpu_named(name), WatchedQueue("gpu")

    def empty(shape: tuple[int, ...], dtype: str) -> Any:
        return dpnp.empty(shape, dtype=dtype, sycl_queue=queue)

    chosen = [
        call
        for number, call in enumerate(call for call in calls(gpu, empty) if only in call.label)
        if call.on_every_gpu or number % int(turns) == int(turn)
    ]
    faults = list(description_faults(gpu, queue))
    for call in chosen:
        print(call.label, file=sys.stderr, flush=True)  # in case the driver ends the process
        if fault := fault_of(call.run, queue):
            faults.append(f"{call.label}: {fault}")
    print(f"{len(chosen)} calls, {queue.submitted} kernels submitted", flush=True)
    if chosen:
        faults += control_faults(gpu, queue, empty)
    else:
        faults.append(f"no call's label holds {only!r}")
    for fault in faults:
        print(f"  {fault}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
