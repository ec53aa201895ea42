# The client's side of the shared memory, and the free-chunk queues, under ThreadSanitizer. It cannot see between
# processes, so these programs use threads: bats tests/long/thread_sanitizer.bats

load ../fixture

build() {
    "$TEST_SOURCE/scripts/client-sources" |
        env -C "$TEST_SOURCE" xargs cc -std=gnu11 -D_GNU_SOURCE -O1 -g -fsanitize=thread -I. -o "$PWD/$1" "tests/programs/$1.c"
}

# Older runtimes cannot start under a recent kernel's address randomisation.
sanitized() {
    on_node 1 env -u LD_PRELOAD TSAN_OPTIONS=halt_on_error=1 setarch --addr-no-randomize "$@"
}

@test "takers_and_the_server_share_the_free_chunks_without_a_race" {
    build chunk_threads
    sanitized ./chunk_threads
}

@test "threads_share_a_client_without_a_race" {
    build client_threads
    export UNIVISTOR_DRAM_SIZE=8M
    start_servers
    sanitized ./client_threads f 40
    finish
    assert_on_disk f 40 0 $((64 * 40000))
}
