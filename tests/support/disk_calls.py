#!/usr/bin/env python3
"""usage: disk_calls.py TRACE [DESCRIPTORS]

Prints each call in TRACE, the output of `strace -y -s 0`, that could wait for a disk, and fails if there is one.
DESCRIPTORS has a line `NUMBER<PATH>` for each descriptor that was open when the trace began.
"""

import re
import sys
from pathlib import Path

IN_MEMORY = re.compile(
    r"/(dev/shm|proc|sys)(/|$)|/dev/(null|zero|urandom)$|/memfd:|/SYSV|(socket|pipe|anon_inode|pidfd):"
)
DESCRIPTOR = re.compile(r"\b(\d+)<([^>]*)>")

# A path, and the folder that it is relative to. With `-s 0` only paths and file handles have any text.
PATH = re.compile(r'(?:(?:AT_FDCWD|\d+)<([^>]*)>, )?(?:f_handle="[^"]*"|"([^"]*)")')

# This one leads to the descriptor's file.
LINK = re.compile(r"/proc/(?:self|thread-self|\d+)/fd/(\d+)")

# These only pass a descriptor on, or ask the kernel about it.
HARMLESS = re.compile(r"(sendmsg|recvmsg|dup)\(|fcntl\([^,]*, F_(DUPFD|GETFD|SETFD|GETFL)")


def files_used(call: str, known: dict[str, str]) -> list[str]:
    files = [path for _, path in DESCRIPTOR.findall(call)]
    for folder, path in PATH.findall(call):
        if not path:
            continue
        link = LINK.match(path)
        if link and not call.startswith("readlink"):
            path = known.get(link[1], "a descriptor of another thread")
        files.append(f"{folder}/{path}" if folder and not link and not path.startswith("/") else path)
    return files


def main(trace: str, descriptors: str = "/dev/null") -> int:
    known = dict(DESCRIPTOR.findall(Path(descriptors).read_text()))
    status = 0
    for call in Path(trace).read_text().splitlines():
        known.update(DESCRIPTOR.findall(call))
        if not HARMLESS.match(call) and not all(IN_MEMORY.match(file) for file in files_used(call, known)):
            print(call)
            status = 1
        if closed := re.match(r"close\((\d+)", call):
            known.pop(closed[1], None)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
