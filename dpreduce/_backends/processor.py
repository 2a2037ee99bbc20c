"""Which of the planner's tables suits this machine's CPU, for the host and SYCL alike."""

import functools
import itertools

CPU_INFO = "/proc/cpuinfo"
_KINDS = {("AuthenticAMD", "26"): "zen5", ("GenuineIntel", "6"): "intel"}


@functools.cache
def processor_kind() -> str:
    try:
        with open(CPU_INFO) as lines:
            first = [line.partition(":") for line in itertools.takewhile(str.strip, lines)]
    except (OSError, ValueError):
        first = []
    facts = {key.strip(): value.strip() for key, _, value in first}
    return _KINDS.get((facts.get("vendor_id", ""), facts.get("cpu family", "")), "usual")
