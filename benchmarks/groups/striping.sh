#!/bin/bash
# Striping: computed, not measured
# The plans for 256 GiB on 248 OSTs, with the default settings. "Over all" is the usual practice: 1 MiB
# stripes on every OST, and a contiguous share for each server. "Eq. 5" is one stripe for each server, which
# Eq. 6 corrects. An even load on 248 OSTs is 1.03 GiB.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

size=$((256 << 30))
osts=248

# describe ROW PLAN_FLAG...: with $everywhere, every server writes to every OST.
describe() {
    local row=$1
    shift
    univistor plan stripes --size $size --osts $osts --servers "$servers" --json "$@" |
        jq -r --arg row "$row" --argjson size $size --argjson everywhere "${everywhere:-false}" '
            (.stripe_size * .stripe_count) as $round
            | (($size / $round | floor) * .stripe_size + ([$size % $round, .stripe_size] | min)) as $busiest
            | .stripe_count as $count
            | (.server_osts | if $everywhere then map([range($count)]) else . end) as $touched
            | ["OSTs used", $count, ""],
              ["busiest OST", $busiest / 1073741824, "GiB"],
              ["most servers on one OST", ($touched | flatten | group_by(.) | map(length) | max), ""],
              ["most OSTs for one server", ($touched | map(length) | max), ""]
            | ["result", $row] + . | @tsv'
}

for servers in 4 16 64 128 256 512; do
    describe "$servers servers, adaptive"
    everywhere=true describe "$servers servers, over all" --striping-unit 1M --striping-factor $osts
    ((servers <= osts)) || describe "$servers servers, Eq. 5" --striping-unit $((size / servers))
done
