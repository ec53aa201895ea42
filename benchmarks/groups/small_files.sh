#!/bin/bash
# Small files
# The ranks create 10,000 files of 4 KiB in one folder, and at once read each other's. Each turn has a new folder and new
# servers, and runs stock, the default and a deferred folder one after the other. The ratios are to stock, within each
# turn. "Until on disk" counts from the first create to the end of `univistor flush`, or for stock of `sync -f`.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

# shellcheck source=benchmarks/small_files.bash
source "$(dirname "$0")/../small_files.bash"

compare_small_files "$(full_or_quick 10000 40)"
