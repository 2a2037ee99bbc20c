"""Rewrites a kernel's PTX, which is built for any GPU, before the driver sees it."""

import re

_NARROWING_STORE = re.compile(rb"\b(st\.[\w.]*[bu](?:8|16|32)\s+\[[^]]*\],) (%rd\d+);")


def without_narrowing_stores(ptx: bytes) -> bytes:
    """When a store takes the low bits of a register that holds a double, ptxas 13.0 converts the
    value to an integer instead. Narrowing it in an instruction of its own is compiled rightly."""
    return _NARROWING_STORE.sub(rb"{ .reg .b32 low; cvt.u32.u64 low, \2; \1 low; }", ptx)


def starting_early(ptx: bytes) -> bytes:
    """From compute capability 9.0, its launch may then overlap the end of the stream's previous
    kernel. The wait for that one comes first of all, so no memory is touched too soon."""
    ptx = re.sub(rb"\.version .*\n\.target .*", b".version 8.0\n.target sm_90", ptx, count=1)
    return re.sub(rb"\.entry [^{]*\{", rb"\g<0> griddepcontrol.wait;", ptx, count=1)


def in_clusters(ptx: bytes, size: int) -> bytes:
    """Opens the instructions that target/ptx.hpp leaves in comments. It follows starting_early."""
    ptx = re.sub(rb"\.entry [^)]*\)", rb"\g<0> .reqnctapercluster %d, 1, 1" % size, ptx, count=1)
    # Lines of results leave the cache first, as it also holds rows that are yet to be read.
    ptx = re.sub(rb"\bst\.global(?=\.v4\.b32|\.v2\.b64)", b"st.global.cs", ptx)
    return ptx.replace(b"// sm_90:", b"")
