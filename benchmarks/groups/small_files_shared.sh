#!/bin/bash
# Small files on GlusterFS
# As above, with 2,000 files, on GlusterFS with its default caches. Each node has one rank. All nodes, and GlusterFS's own
# server, share this machine's cores. BENCH_SHARED_NODES says how many nodes there are, by default one.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"
# shellcheck source=benchmarks/small_files.bash
source "$(dirname "$0")/../small_files.bash"

on_nodes "${BENCH_SHARED_NODES:-1}" shared
cd "$BENCH_NODES/shared"
compare_small_files "$(full_or_quick 2000 12)"
