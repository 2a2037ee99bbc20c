"""Writes the source file that puts the kernel images in the extension."""

import argparse
import itertools
import lzma
import string
import zipfile
from pathlib import Path

EMBEDDED = r"""
asm(".pushsection .rodata\n.hidden dpreduce_images\ndpreduce_images:\n"
    ".incbin \"{blob}\"\n.popsection");
extern "C" const char dpreduce_images[];
const char* catalog::image_bytes() {{ return dpreduce_images; }}
"""
PRESET = 3  # the next ones take at least twice as long, for a few percent less
ABSENT = "const char* catalog::image_bytes() { return nullptr; }\n"


def block_of(name: str) -> tuple[str, bool]:
    """An operator's kernels are much alike, and all of them still unpack in a few milliseconds.
    So are the kernels of groups, scans or windows for one type, and the generated ones."""
    if name.endswith(("_groups", "_scans", "_windows")):
        return name.split("_")[2], True
    return name.partition("_")[0].rstrip(string.digits), "_loaded_" in name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("archives", nargs="*")
    arguments = parser.parse_args()
    blob_path = arguments.source.with_suffix(".bin")
    rows = []
    with blob_path.open("wb") as blob:
        for path in arguments.archives:
            with zipfile.ZipFile(path) as archive:
                for _, group in itertools.groupby(
                    sorted(archive.namelist(), key=block_of), block_of
                ):
                    images = {name: archive.read(name) for name in group}
                    place, start = blob.tell(), 0
                    size = blob.write(lzma.compress(b"".join(images.values()), preset=PRESET))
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
