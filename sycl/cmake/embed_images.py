"""Writes the source file that puts the kernel images, each compressed alone, in the extension."""

import argparse
import zipfile
import zlib
from pathlib import Path

EMBEDDED = r"""
asm(".pushsection .rodata\n.hidden dpreduce_images\ndpreduce_images:\n"
    ".incbin \"{blob}\"\n.popsection");
extern "C" const char dpreduce_images[];
const char* catalog::image_bytes() {{ return dpreduce_images; }}
"""
ABSENT = "const char* catalog::image_bytes() { return nullptr; }\n"


def compressed(name: str, image: bytes) -> bytes:
    """SPIR-V packs about 7% smaller when split into four planes, one for each byte of a word."""
    if not name.startswith("ptx/"):
        image = b"".join(image[byte::4] for byte in range(4))
    return zlib.compress(image)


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
                for name in archive.namelist():
                    offset, size = blob.tell(), blob.write(compressed(name, archive.read(name)))
                    rows.append(f'{{"{name}", {offset}, {size}}},\n')
    arguments.source.write_text(
        '#include "catalog.hpp"\n'
        f"const catalog::Image catalog::kImages[] = {{\n{''.join(rows)}{{nullptr, 0, 0}}}};\n"
        + (EMBEDDED.format(blob=blob_path.as_posix()) if rows else ABSENT)
    )


if __name__ == "__main__":
    main()
