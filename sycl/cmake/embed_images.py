"""Writes the source file that puts the kernel images in the extension."""

import argparse
import itertools
import lzma
import os
import string
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

EMBEDDED = r"""
asm(".pushsection .rodata\n.hidden dpreduce_images\ndpreduce_images:\n"
    ".incbin \"{blob}\"\n.popsection");
extern "C" const char dpreduce_images[];
const char* catalog::image_bytes() {{ return dpreduce_images; }}
"""
PRESET = 4  # 3 takes half as long, but would put the wheel over its budget
ABSENT = "const char* catalog::image_bytes() { return nullptr; }\n"


def block_of(name: str) -> tuple[str, bool]:
    """An operator's kernels are much alike, and all of them still unpack in a few milliseconds.
    So are the kernels of groups, scans or windows for one type, and the generated ones."""
    if name.endswith(("_groups", "_scans", "_windows")):
        return name.split("_")[2], True
    return name.partition("_")[0].rstrip(string.digits), "_loaded_" in name


def blocks_in(path: str) -> list[dict[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        groups = itertools.groupby(sorted(archive.namelist(), key=block_of), block_of)
        return [{name: archive.read(name) for name in group} for _, group in groups]


def compressed(images: dict[str, bytes]) -> bytes:
    return lzma.compress(b"".join(images.values()), preset=PRESET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("archives", nargs="*")
    arguments = parser.parse_args()
    blob_path = arguments.source.with_suffix(".bin")
    blocks, rows = list(itertools.chain(*map(blocks_in, arguments.archives))), []
    with blob_path.open("wb") as blob, ThreadPoolExecutor(os.cpu_count()) as threads:
        for images, packed in zip(blocks, threads.map(compressed, blocks), strict=True):
            place, start = blob.tell(), 0
            size = blob.write(packed)
            for name, image in images.items():
                rows.append(f'{{"{name}", {place}, {size}, {start}, {len(image)}}},\n')
                start += len(image)
    arguments.source.write_text(
        '#include "catalog.hpp"\n'
        f"const catalog::Image catalog::kImages[] = {{\n{''.join(rows)}{{nullptr, 0, 0, 0, 0}}}};\n"
        + (EMBEDDED.format(blob=blob_path.as_posix()) if rows else ABSENT)
    )


if __name__ == "__main__":
    main()
