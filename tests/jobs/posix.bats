# Files whose POSIX and stdio calls are captured. tests/jobs/posix_programs.bats has real programs.
# shellcheck disable=SC2016 # For inner shells.

load ../posix

setup() {
    fixture_setup
    export UNIVISTOR_POSIX='f*'
}

# assert_records FILE COUNT_AND_LETTER...: the file is whole records, and so many of each letter.
assert_records() {
    assert_equal "$(sort "$1" | uniq -c | sed -E 's/^ *([0-9]+) (.)\2{98}$/\1\2/' | xargs)" "${*:2}"
}

# bats test_tags=cluster,tiers,twin
@test "random_descriptor_and_stream_calls_give_what_libc_alone_gives" {
    has_shape gluster && skip "libc alone is not coherent between these nodes"
    start_servers
    same_as_libc $((TEST_NODES > 1 ? 3 : 2)) 1 20
    assert_cache_read 1000000
    finish 1000000
}

@test "without_the_setting_nothing_is_captured" {
    unset UNIVISTOR_POSIX
    start_servers
    guarded dd if=/dev/zero of=f bs=1M count=1 status=none
    guarded sh -c 'pattern 1 0 1M | tee f2 >/dev/null'
    assert_status '.totals.opens == 0'
    assert_on_disk f2 1 0 1M
}

@test "only_files_that_match_are_cached_and_the_patterns_may_come_from_a_file_or_the_servers" {
    unset UNIVISTOR_POSIX
    mkdir out.bp
    printf 'posix = *.cpt, */out.bp/*\nexclude = skip*\nflush = manual\n' >settings
    univistor run --config settings -- sh -ec 'pattern 1 0 1K | tee a.cpt b.log skip.cpt out.bp/0 >/dev/null
        univistor ls --json >listed'
    assert_equal "$(jq -r '.. | .path? // empty | sub(".*/work/"; "")' listed | xargs)" "a.cpt out.bp/0"
    univistor start --posix 'g*' </dev/null
    on_node 1 sh -c 'eval "$(univistor env)"; pattern 2 0 1M | tee g >/dev/null'
    finish 1048576
    assert_on_disk g 2 0 1M
    assert_on_disk out.bp/0 1 0 1K
}

# bats test_tags=cluster,tiers
@test "a_file_is_read_from_the_cache_on_any_node_before_its_flush" {
    export UNIVISTOR_FLUSH=manual
    pattern 1 0 5M+1 >source
    start_servers
    guarded dd if=source of=f bs=47008 status=none
    guarded_on "$TEST_NODES" cmp f source
    assert_equal "$(guarded_on "$TEST_NODES" sha1sum f | cut -c-40)" "$(sha1sum source | cut -c-40)"
    assert_equal "$(stat -c %s f)" 0
    assert_cache_read $((10 * 2 ** 20))
    finish $((5 * 2 ** 20))
    cmp f source
}

@test "threads_share_a_position_also_while_the_file_is_demoted" {
    start_servers
    guarded posix_cases threads f1
    APPEND=1 guarded posix_cases threads f2
    assert_cache_wrote 1600000
    DEMOTE=1 guarded posix_cases threads f3
    APPEND=1 DEMOTE=1 guarded posix_cases threads f4
    finish
    for file in f?; do assert_records "$file" 2000a 2000b 2000c 2000d; done
}

# bats test_tags=cluster,twin
@test "appends_are_atomic_across_processes_and_nodes" {
    start_servers
    job -n 4 posix_cases appender f1
    assert_cache_wrote 200000
    has_shape gluster || DEMOTE=1 job -n 4 posix_cases appender f2
    finish
    for file in f?; do assert_records "$file" 500a 500b 500c 500d; done
}

# bats test_tags=cluster
@test "an_appender_that_is_killed_holds_up_no_other" {
    start_servers
    guarded_on "$TEST_NODES" posix_cases appender f
    for _ in 1 2 3 4 5; do run -137 guarded posix_cases append_until_killed f; done
    guarded_on "$TEST_NODES" posix_cases appender f
    finish 100100
    assert_equal "$(grep -c a f)" 1000
}

@test "a_signal_handler_may_use_the_file_whose_write_it_has_interrupted" {
    local written appended
    start_servers
    written=$(guarded posix_cases handler f1)
    appended=$(APPEND=1 guarded posix_cases handler f2)
    finish
    assert_equal "$(grep -cE '^(h{99}|m{99})$' f1) $(stat -c %s f1)" "$written ${written}00"
    assert_equal "$(grep -cE '^(h{99}|m{99})$' f2) $(stat -c %s f2)" "$appended ${appended}00"
}

@test "children_and_the_next_program_share_a_descriptor_and_its_position" {
    start_servers
    guarded posix_cases children f
    finish
    assert_equal "$(cat f)" "before after"
}

@test "calls_that_are_not_served_demote_the_file_and_work" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    guarded posix_cases demotions f
    finish
    assert_equal "$(ls -A)" ""
}

@test "a_file_stays_demoted_while_it_is_mapped_and_is_cached_again_afterwards" {
    start_servers
    guarded posix_cases mapping f
    finish 12
    assert_equal "$(cat f)" cached
}

@test "a_call_that_is_not_seen_fails" {
    start_servers
    guarded posix_cases unseen f
    finish
    assert_equal "$(cat f)" cached
}

@test "the_program_gets_the_descriptors_that_it_would_and_cannot_close_ours" {
    start_servers
    guarded posix_cases descriptors f
    guarded posix_cases many_files f
    finish
    assert_equal "$(cat f f.read-only f0 f87)" "cached still linkedcachedf0f87"
}

@test "locks_bind_outsiders_and_outlast_a_demotion" {
    start_servers
    guarded posix_cases locks f
    finish
}

@test "a_program_that_ends_without_closing_loses_nothing" {
    start_servers
    HOW="exit" guarded posix_cases unclosed f1
    HOW=_exit guarded posix_cases unclosed f2
    HOW="kill" run -137 guarded posix_cases unclosed f3
    finish
    assert_equal "$(cat f1),$(cat f2),$(cat f3)" "written handler buffered,written,written"
    univistor verify f1 f2
    assert_never_closed f3
}

@test "a_program_that_fails_with_a_file_open_draws_no_message_of_ours_but_the_file_does_not_pass_for_whole" {
    HOW=failure run -1 univistor run --quiet -- posix_cases unclosed f
    assert_equal "$output" ""
    assert_equal "$(cat f)" "written handler buffered"
    assert_never_closed f
}

@test "a_touch_never_turns_a_new_files_time_back" {
    start_servers
    guarded posix_cases touches f
    assert_status '.totals.opens == 50'
    stop_servers
}

# bats test_tags=cluster
@test "a_copy_into_a_captured_file_stays_in_the_cache" {
    export UNIVISTOR_FLUSH=manual
    pattern 1 0 1M+7 >source
    start_servers
    guarded cp source f1
    guarded_on "$TEST_NODES" /usr/bin/python3 -c 'import shutil; shutil.copyfile("f1", "f2")'
    assert_status '.totals | .flushed_bytes == 0 and .dirty_bytes == 2 * 1048583'
    finish
    cmp f1 source
    cmp f2 source
}

@test "after_env_a_program_ends_only_when_its_files_are_on_disk" {
    unset UNIVISTOR_WAIT_AT_EXIT
    UNIVISTOR_FLUSH_RATE=2M start_servers
    pattern 1 0 1M | guarded tee f1 >/dev/null
    assert_on_disk f1 1 0 1M
    HOW="exit" guarded posix_cases unclosed f2
    assert_equal "$(cat f2)" "written handler buffered"
    finish
}

# start_interrupted: see that scenario. Sets $writer.
start_interrupted() {
    guarded posix_cases interrupted f 2>../writer.log 3>&- &
    writer=$!
    eventually test -d ../ready
    assert_cache_wrote
}

# bats test_tags=cluster
@test "a_demotion_on_one_node_reaches_a_writer_on_another" {
    UNIVISTOR_FLUSH=manual start_servers
    start_interrupted
    guarded_on "$TEST_NODES" sh -c 'cat <f >copy'
    rmdir ../ready
    wait $writer
    assert_on_disk copy 1 0 64K
    eventually assert_on_disk f 1 0 128K
    finish
}

# bats test_tags=cluster
@test "a_program_outlives_servers_that_stop" {
    start_servers
    start_interrupted
    stop_servers
    rmdir ../ready
    wait $writer
    assert_on_disk f 1 0 128K
    univistor verify f
}

@test "when_the_servers_die_a_write_fails_and_recovery_has_those_before" {
    start_servers
    start_interrupted
    kill_server
    rmdir ../ready
    assert_job_fails $writer
    assert_contains "$(cat ../writer.log)" "univistor recover"
    univistor recover
    assert_on_disk f 1 0 64K
}

@test "a_demotion_whose_flush_fails_fails_the_call_and_loses_nothing" {
    touch ../broken
    TEST_FAULT_PROGRAM=univistor-server TEST_FAULT_CALL=pwrite TEST_FAULT_ERRNO=28 TEST_FAULT_PATH=/work/f \
        TEST_FAULT_WHILE=$TEST_ROOT/broken with_faults start_servers
    run -1 guarded posix_cases mapping f
    assert_contains "$output" "cannot flush $PWD/f: No space left"
    rm ../broken
    assert_equal "$(guarded cat f)" cached
    finish
}

@test "without_a_server_a_program_does_plain_io_or_is_refused" {
    run -1 guarded tee f </dev/null
    assert_contains "$output" "no server of instance"
    UNIVISTOR_FALLBACK=on run -0 guarded tee f <<<text
    assert_contains "$output" "tee does plain I/O"
    assert_equal "$(guarded cat f)" text
}

# bats test_tags=cluster,pmpi
@test "mpi_io_and_posix_mix_on_one_file_through_one_client" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 3 cases mixed f
    assert_status '.totals.applications == 1 and .totals.flushed_bytes == 0'
    has_shape gluster || DEMOTE=1 job -n 3 cases mixed f2
    finish $((6 * 2 ** 16))
    for file in f*; do assert_on_disk "$file" 1 0 384K; done
}

@test "a_program_or_script_can_be_run_as_soon_as_it_is_written" {
    export UNIVISTOR_POSIX='*' UNIVISTOR_FLUSH=manual
    start_servers
    run -0 guarded sh -ec 'echo "int g(void) { return 7; }" | tee g.c; echo "int g(void); int main(void) { return g(); }" | tee m.c
        cc -shared -fPIC -o libg.so g.c; cc -o m m.c ./libg.so; ./m || echo "program $?"
        echo "echo plain script" | tee s >/dev/null; chmod +x s; ./s
        printf "#!/bin/sh\necho marked script" | tee t >/dev/null; chmod +x t; PATH=. t'
    assert_contains "$output" $'program 7\nplain script\nmarked script'
    finish
}

# bats test_tags=cluster
@test "a_serial_consumer_waits_for_its_producer_and_reads_from_the_cache" {
    export ENABLE_WORKFLOW=1 UNIVISTOR_FLUSH=manual
    start_servers
    guarded_on "$TEST_NODES" sha1sum f >sum 2>/dev/null 3>&- &
    eventually assert_status '.locks[0].waiters | length == 1'
    start_interrupted
    sleep 0.3
    [[ ! -s sum ]]
    rmdir ../ready
    wait
    assert_equal "$(cut -c-40 sum)" "$(pattern 1 0 128K | sha1sum | cut -c-40)"
    assert_status '.totals.flushed_bytes == 0 and (.read_bytes | add) == 131072'
    finish
}

@test "a_consumer_waits_for_a_redirection_and_for_mpi_io_and_hears_of_a_dead_producer" {
    export ENABLE_WORKFLOW=1
    start_servers
    guarded sha1sum f1 f2 >sums 2>/dev/null 3>&- &
    guarded bash -c 'sh -c "printf early; sleep 0.5; printf late" >f1; true'
    job -n 2 fileio create f2 write 1 0 1M close
    wait $!
    assert_equal "$(cut -c-40 sums | xargs)" "$({ printf earlylate | sha1sum && pattern 1 0 1M | sha1sum; } | cut -c-40 | xargs)"
    HOW="kill" run -137 guarded posix_cases unclosed f3
    run -1 guarded cat f3
    assert_contains "$output" "posix_cases"
    UNIVISTOR_WORKFLOW_TIMEOUT=0.3 run -1 guarded cat f4
    assert_contains "$output" "timed out"
    finish
}

@test "a_child_does_not_wait_for_its_parent_and_an_exec_is_a_close" {
    export ENABLE_WORKFLOW=1 UNIVISTOR_WORKFLOW_TIMEOUT=20
    start_servers
    run -0 guarded /usr/bin/python3 -c 'import os, subprocess
file = open("f", "wb", 0)
file.write(b"text")
subprocess.run(["sh", "-c", "cat f; true"], check=True)
os.execvp("true", ["true"])'
    assert_equal "$output $(guarded cat f)" "text text"
    finish
}

@test "a_lost_node_leaves_the_last_checkpoint_of_a_posix_writer" {
    UNIVISTOR_FLUSH_RATE=2M start_servers
    pattern 1 0 1M | guarded tee f >/dev/null
    univistor wait
    pattern 2 0 8M | guarded tee f >/dev/null
    kill_server
    on_node 1 find "$TEST_SHM" -mindepth 1 -delete
    run -1 univistor recover
    assert_on_disk f.previous 1 0 1M
}

@test "the_summary_names_large_files_that_were_written_past_the_cache_and_the_flag_for_them" {
    unset UNIVISTOR_POSIX
    local job=(sh -c 'for name in step0100.dat "it'"'"'s [big], 2"; do pattern 1 0 9M | tee "$name" >/dev/null; done; echo | tee small')
    run -0 univistor run -- "${job[@]}"
    assert_contains "$output" "9.0 MiB  $PWD/step0100.dat"
    [[ $output != *small* ]]
    eval "set -- $(sed -n 's/.*To cache them, add //p' <<<"$output")"
    run -0 univistor run "$@" -- "${job[@]}"
    assert_contains "$output" "wrote 18.0 MiB"
    [[ $output != *"past the cache"* ]]
    run -0 univistor run --posix 'copy' -- sh -c 'exec 3>copy; cat step0100.dat >&3'
    assert_contains "$output" "$PWD/copy (demoted by "
}
