#!/bin/bash
# Staging and listing
# `UNIVISTOR_INDEX_MEMORY` is raised to 256 MiB, so that the server keeps all 100,000 files.
set -euo pipefail

mebibytes=$((BENCH_QUICK ? 16 : 1024))
files=$((BENCH_QUICK ? 200 : 100000))
export UNIVISTOR_DRAM_SIZE=$((mebibytes + 256))M UNIVISTOR_INDEX_MEMORY=256M

# microseconds COMMAND...
microseconds() {
    local start=${EPOCHREALTIME/[.,]/}
    "$@" >/dev/null || return
    echo $((${EPOCHREALTIME/[.,]/} - start))
}

# rate ROW COLUMN COMMAND...
rate() {
    local took
    took=$(microseconds "${@:3}")
    printf 'result\t%s\t%s\t%d\tMiB/s\n' "$1" "$2" $((mebibytes * 1000000 / took))
}

forget_pages() {
    dd if=large iflag=nocache count=0 status=none
}

head -c "${mebibytes}M" /dev/urandom >large
sync large
univistor start >&2
trap 'univistor stop >&2' EXIT
univistor put large >&2
univistor verify --compare large >&2

for _ in $(seq "$BENCH_REPEATS"); do
    for source in "the disk" "the page cache"; do
        univistor rm --cache-only large
        [[ $source != "the disk" ]] || forget_pages
        rate "Read $mebibytes MiB from $source" "plain read" dd if=large bs=1M status=none
        [[ $source != "the disk" ]] || forget_pages
        rate "Read $mebibytes MiB from $source" "univistor" univistor put large
    done
done
univistor rm large

mkdir small
head -c $((files * 100)) /dev/zero | split --bytes=100 --suffix-length=4 - small/
univistor put small >&2
(($(univistor ls | wc -l) == files))
for _ in $(seq "$BENCH_REPEATS"); do
    for command in ls "ls --json" du; do
        # shellcheck disable=SC2086 # Split on purpose.
        took=$(microseconds univistor $command)
        printf 'result\t%s\tunivistor\t%d\tms\n' "$command of $files cached files" $((took / 1000))
    done
done
