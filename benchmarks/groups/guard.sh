#!/bin/bash
# Cost of the POSIX guard to other files
# One process makes each call through the guard and straight to libc, in turns, while a server runs. It has one
# captured file open, which none of the calls concerns.
set -euo pipefail

univistor start >&2
trap 'univistor stop >&2' EXIT
eval "$(univistor env --posix captured)"
for _ in $(seq "$BENCH_REPEATS"); do "$BENCH_BUILD/benchmarks/guard"; done
