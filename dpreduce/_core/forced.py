"""What forced options ask of a device, for reductions and products alike."""

from dpreduce._core.devices import MAX_GROUP_SIZE, Device
from dpreduce._core.options import Options


def uses_work_groups(backend: str, device: Device, options: Options, demand: str = "") -> bool:
    """Whether a call runs the GPU kernels. `demand` names an argument that asks for them."""
    if options.barrier == "named" and not device.named_barriers:
        raise ValueError(
            f"barrier='named' needs hardware named barriers, which {device.name} lacks. NVIDIA "
            "GPUs and Intel's Xe-HPC, Xe2 and Xe3 have them"
        )
    if options.finish == "cluster" and not device.cluster_size:
        raise ValueError(
            f"finish='cluster' needs thread block clusters, which {device.name} lacks. NVIDIA GPUs "
            "have them from compute capability 9.0"
        )
    if device.architecture != "cpu":
        return True
    for name in ("barrier", "finish", "strategy"):
        if (value := getattr(options, name)) not in (None, "item", "two_pass"):
            demand = f"{name}={value!r}"
    if demand and backend == "host":
        raise ValueError(
            f"{demand} needs work-groups, and this call runs on the host, which has only "
            "strategy='item' and finish='two_pass'"
        )
    if demand and (options.threads or device.compute_units) < device.compute_units:
        raise ValueError(
            f"threads={options.threads} cannot be kept with {demand}: the driver of "
            f"{device.name} spreads work-groups over all its {device.compute_units} threads"
        )
    return bool(demand)


def cooperative_barrier(device: Device, options: Options) -> str:
    """Where the teams of a cooperative kernel meet."""
    if device.group_size < MAX_GROUP_SIZE:
        raise ValueError(
            f"a cooperative kernel needs work-groups of {MAX_GROUP_SIZE}, and {device.name} "
            f"allows {device.max_group_size}"
        )
    # Intel's named barriers have been compiled, but never run, so they must be asked for.
    return options.barrier or ("named" if device.architecture == "nvidia" else "work_group")
