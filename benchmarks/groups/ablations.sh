#!/bin/bash
# The paper's ablations
# Each optimisation, turned off by its setting. Collective open is measured on 500 shared files with 4 KiB
# for each rank, and location-aware reads on 256 MiB for each rank. The scheduler has
# [a table of its own](#scheduler).
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

files=$(full_or_quick 500 10)
for setting in on off; do
    with_servers UNIVISTOR_COLLECTIVE_OPEN=$setting io_bench --pattern steps --piece 4K --size $((4 * files))K --settle data |
        awk -v files="$files" -v column=$setting -v OFS='\t' \
            '{ print "result", "`UNIVISTOR_COLLECTIVE_OPEN`, " $1, column, files / $2, "files/s" }'
    # shellcheck disable=SC2016 # Markdown.
    with_servers UNIVISTOR_LOCAL_READS=$setting io_bench --size "$(full_or_quick 256M 4M)" --settle data |
        rate read '`UNIVISTOR_LOCAL_READS`, read' $setting
done
