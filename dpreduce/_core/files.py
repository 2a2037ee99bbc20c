"""Writing a file whole or not at all."""

import contextlib
import os


def write_whole(path: str, content: bytes) -> None:
    """A reader sees the old file or the new one, even if this is interrupted."""
    draft = f"{path}.{os.getpid()}.tmp"
    try:
        with open(draft, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
