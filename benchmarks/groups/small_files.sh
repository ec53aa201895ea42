#!/bin/bash
# Small files
# The ranks create 10,000 files of 4 KiB in one folder, and at once read each other's. Each turn has a new folder and new
# servers, and runs stock, the default and a deferred folder one after the other. The ratios are to stock, within each
# turn. "Until on disk" counts from the first create to the end of `univistor flush`, or for stock of `sync -f`.
# On a local disk, small files are slower through the cache than without it. Every create is a round trip to the server,
# which by default also marks the file, and in a deferred folder so is every open and read, beside the running flush.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

# shellcheck source=benchmarks/small_files.bash
source "$(dirname "$0")/../small_files.bash"

compare_small_files "$(full_or_quick 10000 40)"
