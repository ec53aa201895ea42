# The random test over many seeds: SEEDS="FIRST LAST", by default 100 to 119. TEST_SHAPE picks the shape.

load ../posix

@test "random_io_agrees_with_an_array_for_many_seeds" {
    local seed sizes=(300 64K 3M 20M 140M) modes=(async manual async sync) orders=(barrier barrier sync close)
    start_servers
    # shellcheck disable=SC2086 # Two words.
    for seed in $(seq ${SEEDS:-100 119}); do
        local order=${orders[seed / 3 % 4]} size=${sizes[seed % 5]}
        UNIVISTOR_FLUSH=${modes[seed % 4]} UNIVISTOR_CONSISTENCY=${order/barrier/posix} \
            job -n $((2 + seed % 3)) random_io "f$seed" "$seed" $((seed % 5 == 4 ? 100 : 400)) "$size" "$order"
        flush_files "f$seed"
        cmp "f$seed" "f$seed.expected"
        guarded rm "f$seed" "f$seed.expected"
    done
    finish
}

@test "random_descriptor_and_stream_calls_give_what_libc_alone_gives_for_many_seeds" {
    local seed modes=(async manual async sync)
    start_servers
    # shellcheck disable=SC2086 # Two words.
    for seed in $(seq ${SEEDS:-100 119}); do
        UNIVISTOR_FLUSH=${modes[seed % 4]} same_as_libc $((TEST_NODES > 1 ? 3 : 1 + seed % 3)) "$seed" 30
        guarded rm -r cached
    done
    finish
}
