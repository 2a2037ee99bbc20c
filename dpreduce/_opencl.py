"""Makes pip's OpenCL CPU driver visible: its own vendor file holds a placeholder path."""

import os
import site
import sys

DRIVER = "libintelocl.so"
USER_SETTINGS = ("OCL_ICD_FILENAMES", "OCL_ICD_VENDORS")
SYSTEM_VENDORS = "/etc/OpenCL/vendors"


def find_cpu_driver() -> str | None:
    """The driver that came with the installed dpctl, or failing that with this Python."""
    # A wheel's libraries land in PREFIX/lib, two levels above its site-packages.
    beside_dpctl = [
        os.path.join(entry, "..", "..")
        for entry in sys.path
        if os.path.isdir(os.path.join(entry, "dpctl"))
    ]
    prefixes = [os.path.join(prefix, "lib") for prefix in (sys.prefix, site.getuserbase())]
    for folder in beside_dpctl + prefixes:
        if os.path.exists(path := os.path.abspath(os.path.join(folder, DRIVER))):
            return path
    return None


def _system_has_cpu_driver() -> bool:
    try:
        for entry in os.scandir(SYSTEM_VENDORS):
            with open(entry, errors="replace") as vendor_file:
                library = vendor_file.read().strip()
            if DRIVER in library and os.path.exists(library):
                return True
    except OSError:
        pass
    return False


def register_cpu_driver() -> None:
    """Takes effect only if no SYCL device has been asked for yet. Other drivers still load."""
    if any(name in os.environ for name in USER_SETTINGS):
        return
    if (driver := find_cpu_driver()) and not _system_has_cpu_driver():
        os.environ["OCL_ICD_FILENAMES"] = driver
