"""Rewrites a kernel's PTX, which is built for any GPU, before the driver sees it.

The PTX is for compute capability 7.0, so one module serves every GPU. Starting early saves a
reduction about a microsecond. Products and captured calls are launched in the ordinary way.
"""

import re

_NARROWING_STORE = re.compile(rb"\b(st\.[\w.]*[bu](?:8|16|32)\s+\[[^]]*\],) (%rd\d+);")
_NEGATION = re.compile(rb"\bneg\.s32\s+([^,]+), ([^;]+);")
_COMPARED_OR_COPIED = re.compile(rb"\b(?:max|min|mov)\.[bsu]32\s+[^,]+,([^;]+);")
_EXTREME_OR_NAN = re.compile(rb"\b(max|min)\.NaN\.f32 ([^,]+), ([^,]+), ([^;]+);")
_LOCAL_MEMORY = re.compile(rb"\.weak (\.shared \.align \d+ \.b8 \w+_memory)\[(\d+)\];")
_ANY_LOCAL_MEMORY = re.compile(rb"\.shared \.align \d+ \.b8 [\w$]+\[(\d+)\];")
_MOST_STATIC_BYTES = 48 << 10


def _targeting(ptx: bytes, target: bytes) -> bytes:
    return re.sub(rb"\.version .*\n\.target .*", b".version 8.0\n.target " + target, ptx, count=1)


def for_capability(ptx: bytes, capability: int) -> bytes:
    """Declares the later instructions that it holds, or replaces those that the GPU lacks."""
    if capability >= 80:
        return _targeting(ptx, b"sm_90a" if b"wgmma." in ptx else b"sm_80")
    return _EXTREME_OR_NAN.sub(
        rb"{ .reg .pred unordered; setp.nan.f32 unordered, \3, \4; \1.f32 \2, \3, \4; "
        rb"@unordered mov.f32 \2, 0f7FFFFFFF; }",
        ptx,
    )


def with_large_memory_at_launch(ptx: bytes) -> tuple[bytes, int]:
    """Local memory beyond what a kernel may declare, and the bytes that its launch must ask for."""
    found = _LOCAL_MEMORY.search(ptx)
    if not found or sum(map(int, _ANY_LOCAL_MEMORY.findall(ptx))) <= _MOST_STATIC_BYTES:
        return ptx, 0
    return ptx.replace(found[0], b".extern %s[];" % found[1]), int(found[2])


def without_narrowing_stores(ptx: bytes) -> bytes:
    """When a store takes the low bits of a register that holds a double, ptxas 13.0 converts the
    value to an integer instead. Narrowing it in an instruction of its own is compiled rightly."""
    return _NARROWING_STORE.sub(rb"{ .reg .b32 low; cvt.u32.u64 low, \2; \1 low; }", ptx)


def without_compared_negations(ptx: bytes) -> bytes:
    """For compute capabilities 9.0 and 10.0, ptxas 13.0 merges two integer maxima or minima into
    one instruction, and drops the sign of a negated operand. So such an integer is subtracted from
    a zero that ptxas cannot know: the work-group's index along an axis that no launch uses."""
    used = set(re.findall(rb"%\w+", b" ".join(_COMPARED_OR_COPIED.findall(ptx))))
    hidden = rb"{ .reg .b32 zero; mov.u32 zero, %ctaid.z; sub.s32 \1, zero, \2; }"
    return _NEGATION.sub(lambda found: found.expand(hidden) if found[1] in used else found[0], ptx)


def starting_early(ptx: bytes) -> bytes:
    """From compute capability 9.0, its launch may then overlap the end of the stream's previous
    kernel. The wait for that one comes first of all, so no memory is touched too soon."""
    ptx = _targeting(ptx, b"sm_90")
    return re.sub(rb"\.entry [^{]*\{", rb"\g<0> griddepcontrol.wait;", ptx, count=1)


def in_clusters(ptx: bytes, size: int) -> bytes:
    """Opens the instructions that target/ptx.hpp leaves in comments. It follows starting_early."""
    ptx = re.sub(rb"\.entry [^)]*\)", rb"\g<0> .reqnctapercluster %d, 1, 1" % size, ptx, count=1)
    # Lines of results leave the cache first, as it also holds rows that are yet to be read.
    ptx = re.sub(rb"\bst\.global(?=\.v4\.b32|\.v2\.b64)", b"st.global.cs", ptx)
    return ptx.replace(b"// sm_90:", b"")
