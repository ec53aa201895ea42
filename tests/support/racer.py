#!/usr/bin/env python3
"""racer.py RACE FOLDER NAME SECONDS: two threads race with those of other processes.

Prints a line for each thing that has to be in the folder afterwards. Any surprise ends it with a traceback.
"""

import errno
import hashlib
import itertools
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SIZES = [10, 5000, 300000]


def put(path, data, flags):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o644)
    assert os.write(fd, data) == len(data)
    os.close(fd)


def append(folder, token, _):
    """All append to one file, which is a new one every 50 ms."""
    put(folder / f"log{int(time.time() * 20)}", f"{token}\n".encode(), os.O_APPEND)
    time.sleep(0.001)
    return token


def replace(folder, token, draw):
    """All rename a new file to one name, and read that."""
    body = draw.randbytes(draw.choice(SIZES))
    put(folder / token, hashlib.sha256(body).digest() + body, os.O_EXCL)
    (folder / token).rename(folder / "current")
    assert (folder / "current").stat().st_size - 32 in SIZES
    read = (folder / "current").read_bytes()
    assert hashlib.sha256(read[32:]).digest() == read[:32], f"read {len(read)} wrong bytes"


def count(folder, token, _):
    """All add to a count, under a lock that is a file."""
    try:
        put(folder / "lock", token.encode(), os.O_EXCL)
    except FileExistsError:
        return time.sleep(0.0005)
    assert (folder / "lock").read_text() == token
    before = (folder / "count").read_text() if (folder / "count").exists() else ""
    put(folder / "next", f"{before}{token}\n".encode(), os.O_EXCL)
    (folder / "next").rename(folder / "count")
    (folder / "lock").unlink()
    return token


def folders(folder, token, draw):
    """All make, fill, rename and remove three folders."""
    one, other = (folder / name for name in draw.sample("abc", 2))
    choice = draw.randrange(5)
    try:
        if choice == 0:
            one.mkdir(exist_ok=True)
            put(one / token, f"{token}\n".encode(), os.O_EXCL)
            return token
        [one.mkdir, one.rmdir, lambda: one.rename(other), lambda: one.rename(folder / token)][choice - 1]()
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY):
            raise


def run(name):
    race = globals()[sys.argv[1]]
    draw = random.Random(name)
    end = time.time() + float(sys.argv[4])
    steps = itertools.takewhile(lambda _: time.time() < end, itertools.count())
    return [race(Path(sys.argv[2]), f"{name}-{step:05}", draw) for step in steps]


with ThreadPoolExecutor() as pool:
    for kept in itertools.chain(*pool.map(run, [sys.argv[3] + thread for thread in "ab"])):
        if kept:
            print(kept)
