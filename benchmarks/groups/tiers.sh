#!/bin/bash
# The SSD tier
# 1 MiB pieces, 512 MiB for each rank, with `UNIVISTOR_TIER=ssd` and the flush held back, beside plain
# sequential writes of a file for each rank in the same folder. Neither waits for the device. The folder is
# `UNIVISTOR_SSD_DIR` if that is set, and else on the file system under test.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

size=$(full_or_quick 512M 4M)
ssd=${UNIVISTOR_SSD_DIR:-$PWD}

with_servers UNIVISTOR_SSD_DIR="$ssd" UNIVISTOR_TIER=ssd UNIVISTOR_FLUSH=manual io_bench --size "$size" data |
    rates 'UniviStor, SSD tier'
io_bench --size "$size" --piece "$size" --pattern files --write-only "$ssd/plain.$$" | rates 'Plain sequential write'
