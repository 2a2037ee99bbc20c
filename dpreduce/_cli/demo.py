"""`dpreduce demo`: one large reduction, explained, checked and timed."""

import dpreduce
from dpreduce._bench.measure import OURS, measure
from dpreduce._bench.rows import Row
from dpreduce._bench.targets import find_target, present_targets

ROW = Row("sum", "float32", (8192, 4096), 0)


def run(backend: str | None) -> int:
    target = find_target(backend) if backend else present_targets()[0]
    data = ROW.data()
    shape = " x ".join(map(str, data.shape))
    print(f"dpreduce.sum(x, axis={ROW.axis}) of {shape} {data.dtype} ({data.nbytes >> 20} MiB)\n")
    print(dpreduce.explain(dpreduce.sum, target.put(data), axis=ROW.axis), end="\n\n", flush=True)

    peer = next(iter(target.peers))
    results = measure(ROW, target, [peer])
    if not results[OURS].right:
        print("The answer is WRONG. Please report this, with the output of `dpreduce doctor`.")
        return 1
    print("The answer matches a float64 reference.")
    for name, result in results.items():
        print(f"{name:<9} {result.gigabytes_per_second:7.1f} GB/s")
    ratio = results[OURS].gigabytes_per_second / results[peer].gigabytes_per_second
    print(f"dpreduce runs at {ratio:.1f} times the speed of {peer}.")
    return 0
