"""Runs ocloc, Intel's offline GPU compiler: `ocloc.py ARGUMENTS`. DPREDUCE_OCLOC names another."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from debian_packages import CommandFailed, NotInstallable, run
from intel_packages import unpacked


class Compiled(NamedTuple):
    metadata: str  # the binary's .ze_info section, which is YAML
    assembly: str


class Ocloc(NamedTuple):
    command: tuple[str, ...]

    def version(self) -> str:
        return run(*self.command, "--version").strip()

    def compile(self, module: bytes, device: str, flags: str) -> Compiled:
        with tempfile.TemporaryDirectory() as name:
            folder, ocloc = Path(name), self.command
            (folder / "module.spv").write_bytes(module)
            build = ["-spirv_input", "-file", "module.spv", "-output", "out", "-output_no_suffix"]
            run(*ocloc, "compile", "-q", "-device", device, *build, "-options", flags, cwd=folder)
            run(*ocloc, "disasm", "-device", device, "-file", "out.bin", "-dump", ".", cwd=folder)
            listings = [path.read_text() for path in sorted(folder.glob(".text*.asm"))]
            if not listings:
                raise CommandFailed("ocloc wrote no assembly: is its disassembler, libiga, there?")
            return Compiled((folder / ".ze_info").read_text(), "".join(listings))


def find_ocloc() -> Ocloc:
    if chosen := os.environ.get("DPREDUCE_OCLOC"):
        return Ocloc((os.path.abspath(shutil.which(chosen) or chosen),))
    return Ocloc(unpacked().command("ocloc"))


def main() -> None:
    try:
        command = find_ocloc().command
        os.execv(command[0], [*command, *sys.argv[1:]])
    except (NotInstallable, OSError) as error:
        sys.exit(f"cannot run ocloc: {error}")


if __name__ == "__main__":
    main()
