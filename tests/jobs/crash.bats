# Kills at random moments, and single calls that fail. tests/long has the long runs of both.

load ../crash

# bats test_tags=cluster,tiers,twin
@test "random_kills_lose_no_returned_write_and_bring_back_no_old_byte" {
    local kills=0 seed
    has_shape tiers || export UNIVISTOR_DRAM_SIZE=12M
    for seed in 1 2 3 4 5 6; do crash_round $seed; done
    ((kills >= 6))
}

# Under a sanitizer no malloc is counted, so a job makes fewer calls.
call_number() {
    if [[ ${TEST_PRELOAD-} ]]; then echo $(($1 / 2)); else echo "$1"; fi
}

@test "a_failed_call_in_the_server_gives_the_right_file_or_an_error" {
    local injected n
    for n in 3 17 29 44 61 83 101 127 149 173 199 223; do
        fault_round univistor-server "$(call_number $n)"
        [[ $injected ]]
    done
}

@test "a_failed_call_in_the_application_gives_the_right_file_or_an_error" {
    local injected n
    for n in 5 11 17 23 31 41 53 67; do
        fault_round fileio "$(call_number $n)"
        [[ $injected ]]
    done
}
