"""Makes a forked child as fast as the process that loaded the tokenizer (Linux only).

After a fork, the first write to each page copies it and breaks up huge pages. That would tax
exactly the engines that fill a cache at load, so the child makes those copies before the clock.
"""

import ctypes
import mmap
import re
from pathlib import Path

import numpy as np

POPULATE_WRITE, COLLAPSE = 23, 25  # advice numbers from <linux/mman.h>
WRITABLE_MAPPING = re.compile(r"^(\w+)-(\w+) rw-p .*?^AnonHugePages: +(\d+)", re.M | re.S)
libc = ctypes.CDLL(None, use_errno=True)

Run = tuple[int, int, bool]  # address, length, whether its mapping has huge pages


def resident() -> dict[bool, np.ndarray]:
    """Numbers of the private, writable pages in memory, by whether their mapping has huge pages."""
    found = {False: [np.empty(0, np.int64)], True: [np.empty(0, np.int64)]}
    for begin, end, huge in WRITABLE_MAPPING.findall(Path("/proc/self/smaps").read_text()):
        address, length = int(begin, 16), int(end, 16) - int(begin, 16)
        flags = np.zeros(length // mmap.PAGESIZE, np.uint8)
        libc.mincore(ctypes.c_void_p(address), ctypes.c_size_t(length), flags.ctypes)
        found[huge != "0"].append(np.flatnonzero(flags & 1) + address // mmap.PAGESIZE)
    return {huge: np.concatenate(numbers) for huge, numbers in found.items()}


def filled_since(before: dict[bool, np.ndarray]) -> list[Run]:
    # A huge page is resident before all of it is used, so every one of them counts as new.
    now = resident()
    now[False] = np.setdiff1d(now[False], before[False], assume_unique=True)
    return [
        (int(run[0]) * mmap.PAGESIZE, len(run) * mmap.PAGESIZE, huge)
        for huge, numbers in now.items()
        for run in np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
        if len(run)
    ]


def make_private(runs: list[Run]) -> None:
    for address, length, huge in runs:
        for advice in (POPULATE_WRITE, COLLAPSE) if huge else (POPULATE_WRITE,):
            libc.madvise(ctypes.c_void_p(address), ctypes.c_size_t(length), advice)
