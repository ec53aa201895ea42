# Starting, running and stopping, and what users get wrong there.
# shellcheck disable=SC2016 # Messages quote commands in backticks.

load ../crash

socket_path() {
    echo "$TEST_SHM/univistor-$(id -u)-$UNIVISTOR_INSTANCE/server0.socket"
}

# bats test_tags=cluster
@test "run_caches_flushes_summarises_and_passes_the_status_on" {
    run -7 univistor run -- sh -c 'mpirun -n 3 fileio create f write 1 0 3M close && exit 7' </dev/null
    assert_contains "$output" "wrote 3.0 MiB (dram 3.0 MiB)"
    assert_contains "$output" "blocked in I/O"
    assert_on_disk f 1 0 3M
    assert_nothing_left
}

@test "run_flushes_after_a_crash_and_warns_of_a_job_that_never_used_the_driver" {
    # shellcheck disable=SC2016 # For the inner shell.
    run -137 univistor run --flush manual -- fileio create f write 1 0 1M shell 'kill -KILL $PPID'
    assert_contains "$output" "$PWD/f was never closed"
    assert_on_disk f 1 0 1M
    run -0 univistor run -- true
    assert_contains "$output" "never used the driver"
    run -127 univistor run -- no-such-program
}

# bats test_tags=cluster
@test "servers_started_by_hand_exit_when_the_last_application_has_gone" {
    mpirun -n "$TEST_NODES" univistor-server 3>&- &
    UNIVISTOR_FLUSH=manual job -n 3 fileio create f write 1 0 3M close shell 'univistor ls f'
    wait $!
    assert_on_disk f 1 0 3M
    assert_nothing_left
}

@test "server_inside_the_applications_own_world_refuses" {
    run -1 job -n 1 fileio create f close : -n 1 univistor-server
    assert_contains "$output" "cannot share an mpirun"
    run -1 job -n 1 univistor-server : -n 1 fileio create f close
    assert_contains "$output" "mpirun -ppn 1 univistor-server"
}

@test "every_spelling_picks_the_driver_and_without_one_it_is_stock" {
    local spelling
    start_servers
    for spelling in univistor UNIVISTOR: UniviStor; do
        guarded env ROMIO_FSTYPE_FORCE=$spelling mpirun -n 2 fileio create f write 1 0 1M close </dev/null
    done
    guarded env -u ROMIO_FSTYPE_FORCE mpirun -n 2 fileio create univistor:g write 2 0 1M close \
        create plain write 3 0 1M close </dev/null
    assert_status '.totals.written_bytes.dram == 4 * 1048576 and (.files | length) == 2'
    finish
    assert_on_disk g 2 0 1M
    assert_on_disk plain 3 0 1M
}

@test "without_a_server_a_job_falls_back_with_one_warning_or_fails_clearly" {
    export UNIVISTOR_CONNECT_TIMEOUT=0.05
    run -1 job -n 2 fileio create f close
    assert_contains "$output" "univistor start"
    UNIVISTOR_FALLBACK=on run -0 job -n 3 fileio create f write 1 0 1M close create g close
    assert_equal "$(grep -c 'plain I/O' <<<"$output")" 1
    assert_on_disk f 1 0 1M
}

# bats test_tags=cluster
@test "the_driver_and_the_fallback_refuse_another_instances_file" {
    export UNIVISTOR_FLUSH=manual UNIVISTOR_CONNECT_TIMEOUT=0
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    UNIVISTOR_INSTANCE=other UNIVISTOR_FALLBACK=on run ! job -n 2 fileio open f
    assert_contains "$output" "instance '$UNIVISTOR_INSTANCE' has the rest"
    UNIVISTOR_INSTANCE=other run -1 univistor run -- mpirun -n 2 fileio update f </dev/null
    assert_contains "$output" "instance '$UNIVISTOR_INSTANCE' has the rest"
    finish
    assert_on_disk f 1 0 1M
}

@test "bad_settings_commands_and_folders_are_named" {
    UNIVISTOR_DRAM_SIZE=lots run -1 univistor start
    assert_contains "$output" UNIVISTOR_DRAM_SIZE
    UNIVISTOR_RUN_DIR=$PWD/missing run -1 univistor start
    assert_contains "$output" "$PWD/missing"
    UNIVISTOR_FLUSHH=off run -0 univistor config
    assert_contains "$output" UNIVISTOR_FLUSHH
    run -2 univistor stauts
    assert_contains "$output" "status"
    for command in stop flush wait status; do
        run -1 univistor $command
        assert_contains "$output" "not running"
    done
    start_servers
    run -1 univistor flush missing
    assert_contains "$output" "missing: No such file"
    run -1 job -n 2 fileio create no/such/f
    assert_contains "$output" "does not exist"
    run -1 guarded env UNIVISTOR_TIER=tape fileio create f
    assert_contains "$output" UNIVISTOR_TIER
    mkdir -m 500 shut
    run -1 guarded unprivileged fileio create shut/f
    assert_contains "$output" "ccess denied"
}

@test "flags_take_every_documented_spelling" {
    local flags
    echo 'tier = ssd' >settings
    for flags in '--dram-size 2M --workflow --no-fallback --config settings' \
        '--dram-size=2M --workflow=yes --fallback=off --config=settings' \
        '--dram_size 1G --dram_size 2M --workflow on --fallback off --tier ssd --'; do
        # shellcheck disable=SC2086 # Split on purpose.
        UNIVISTOR_FALLBACK=on run -0 univistor config --json $flags
        assert_equal "$(jq -c '[.dram_size, .workflow, .fallback, .tier]' <<<"$output")" '[2097152,true,false,"ssd"]'
    done
    assert_contains "$(POSIXLY_CORRECT=1 univistor help put -h)" "Usage: univistor help"
    assert_equal "$(univistor run -q --workflow echo -q --help -- x)" "-q --help -- x"
    assert_equal "$(univistor run --quiet -- echo --tier)" "--tier"
    echo Text | tee -- -n >a
    echo a >list
    start_servers
    univistor put -mlist -- -n
    assert_equal "$(univistor grep text a -in)" "1:Text"
    assert_equal "$(univistor find --size -1K --name -n)" "$PWD/-n"
}

@test "a_wrong_flag_is_named" {
    local words message
    while IFS='|' read -r words message; do
        # shellcheck disable=SC2086 # Split on purpose.
        run -2 univistor $words </dev/null
        assert_contains "$output" "univistor: $message"
    done <<'END'
stop --dis|there is no flag --dis.
stop --d=1|there is no flag --d.
ls --no-tier|there is no flag --no-tier.
ls -lx|there is no flag -x.
ls --json=yes|--json takes no value.
put -m|-m needs a value.
put a --manifest|--manifest needs a value.
start --dram-size|--dram-size needs a value.
start --config|--config needs a file.
start --flush off now|unexpected argument 'now'.
run -q --|an argument is missing.
--json ls|the command comes first
END
}

# bats test_tags=cluster
@test "config_status_env_and_doctor_describe_the_instance" {
    printf '\xef\xbb\xbf# Mine\r\n\r\nDRAM_SIZE = "16 MiB"\r\n' >settings
    unset UNIVISTOR_DRAM_SIZE
    export UNIVISTOR_CONFIG=$PWD/settings
    assert_equal "$(univistor config --json | jq -c '[.dram_size, .workflow]')" '[16777216,false]'
    start_servers
    assert_status "(.servers | length) == $TEST_SERVERS and .servers[0].capacity.dram == 16777216"
    assert_contains "$(univistor env)" "ROMIO_FSTYPE_FORCE='univistor'"
    assert_contains "$(univistor doctor "$(command -v fileio)")" MPICH
    univistor status --watch --json --interval 0.02 >watched 3>&- &
    eventually grep -q servers watched
    stop_servers
    wait $!
}

# bats test_tags=cluster
@test "config_shows_the_running_instances_values_but_for_those_that_a_program_sets" {
    local show='[.flush, .tier, .dram_size, .flush_rate, .workflow] + (.sources | [.flush, .tier, .dram_size, .laminate]) | @csv'
    univistor start --flush manual --dram-size 8M --workflow </dev/null
    run -0 on_node 3 univistor config
    grep -E '^flush += manual +# running instance$' <<<"$output"
    assert_equal "$(univistor config --json --tier ssd --flush-rate 1M | jq -r "$show")" \
        '"manual","ssd",8388608,0,false,"running instance","flag","running instance","default"'
    assert_equal "$(UNIVISTOR_FLUSH=sync univistor config --json | jq -r '.flush + " " + .sources.flush')" "sync environment"
    stop_servers
    echo "$output" >settings
    assert_equal "$(univistor config --json --config settings | jq -r .flush)" manual
    assert_equal "$(univistor config --json | jq -r .flush)" async
}

@test "a_flush_at_a_terminal_has_a_fixed_total_and_a_falling_time" {
    export UNIVISTOR_FLUSH=manual UNIVISTOR_FLUSH_RATE=8M
    start_servers
    job -n 1 fileio create f write 1 0 24M close create g write 2 0 8M close
    on_node 1 script -qec 'univistor flush' typescript </dev/null >/dev/null
    assert_equal "$(grep -oP ' of \K[^(]*' typescript | sort -u)" "32.0 MiB "
    grep -oP 'MiB/s, \K[0-9.]+(?= s left)' typescript >left
    # A busy machine may slow the flush for a moment, so only the trend is checked.
    awk '{ left[NR] = $1 } END { exit !(NR > 3 && left[1] > left[int(NR / 2) + 1] && left[int(NR / 2) + 1] > left[NR]) }' left ||
        fail "$(<left)"
}

@test "a_limit_that_stops_the_start_is_named" {
    local limit
    [[ -z ${TEST_PRELOAD-} ]] || skip "the sanitizer needs all the address space"
    for limit in '-v 2000000' '-f 100000' '-d 60000' '-v 40000' '-f 100' '-n 16'; do
        run -1 on_node 1 bash -c "ulimit -c 0 $limit && univistor start --dram-size 4G" </dev/null
        assert_contains "$output" "\`ulimit ${limit% *}\`"
        [[ $limit != *00000 ]] || assert_contains "$output" "\`ulimit ${limit% *}\` allows"
        [[ $output != *"Free some space"* ]] || fail "$output"
    done
}

@test "logs_stay_within_the_limit_on_file_size_and_say_so" {
    export UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd UNIVISTOR_SSD_SIZE=1T UNIVISTOR_BB_DIR=$TEST_ROOT/bb UNIVISTOR_BB_SIZE=1G
    run -0 on_node 1 bash -c "ulimit -f $((3 << 20)) && univistor start" </dev/null
    assert_contains "$output" '`ulimit -f` keeps the ssd tier'
    [[ $output != *"bb tier"* ]]
    assert_status '.servers[0].capacity | [.ssd, .bb, .pfs] | map(. / 1073741824) == [3, 1, 3]'
    UNIVISTOR_TIER=ssd job -n 1 fileio create f write 1 0 3M close
    finish
    assert_on_disk f 1 0 3M
}

@test "status_and_the_summary_give_the_lag_and_no_warning_while_the_disk_keeps_up" {
    run -0 univistor run -- fileio create f write 1 0 1M close shell 'univistor wait && univistor status' </dev/null
    assert_contains "$output" "Lag       0.00 s"
    assert_contains "$output" "peak lag"
    [[ $output != *"keep up"* ]]
    assert_equal "$(univistor run --quiet -- fileio create g write 1 0 1M close 2>&1 </dev/null)" ""
}

# bats test_tags=cluster
@test "patterns_choose_what_is_cached_and_what_is_scratch" {
    export UNIVISTOR_INCLUDE='*.h5,*.tmp' UNIVISTOR_EXCLUDE='mesh*'
    UNIVISTOR_SCRATCH='*.tmp' start_servers
    job -n 2 fileio create a.h5 write 1 0 1M close create mesh.h5 write 2 0 1M close create log write 3 0 1M close \
        create b.tmp write 4 0 1M close
    assert_equal "$(status_of '[.files[].path | split("/")[-1]] | sort | join(" ")')" "a.h5 b.tmp"
    finish
    assert_equal "$(echo *)" "a.h5 log mesh.h5"
}

@test "a_client_or_a_server_of_another_version_is_told_so" {
    start_servers
    assert_equal "$(babble "$(socket_path)" version)" "Protocol error"
    stop_servers
    mkdir -m 700 "$(dirname "$(socket_path)")"
    babble "$(socket_path)" listen 3>&- &
    eventually test -S "$(socket_path)"
    run -1 job -n 1 fileio create f
    assert_contains "$output" "protocol version"
}

@test "a_malformed_message_costs_only_its_own_connection" {
    export UNIVISTOR_WORKFLOW_TIMEOUT=1
    start_servers
    job -n 2 fileio create f write 1 0 1M close
    assert_equal "$(babble "$(socket_path)" large)" "Message too long"
    assert_equal "$(babble "$(socket_path)" type)" "Bad message"
    assert_equal "$(babble "$(socket_path)" unannounced)" "Protocol error"
    univistor wait
    for seed in 1 2 3; do babble "$(socket_path)" $seed; done
    job -n 2 fileio open f expect 1 0 1M close
    finish
}

@test "only_the_same_user_reaches_the_cache_even_if_another_took_its_folder" {
    ((EUID == 0)) || skip "it takes root to be two users"
    local taken
    taken=$(dirname "$(socket_path)")
    install -d -m 777 -o nobody "$taken"
    chmod 755 "$TEST_SHM"
    export UNIVISTOR_FLUSH=manual UNIVISTOR_DRAM_SIZE=2M
    start_servers
    job -n 1 fileio create f write 1 0 5M close
    assert_equal "$(ls -A "$taken")" ""
    assert_equal "$(find "$TEST_SHM"/*~1* "$TEST_ROOT"/pfs/.univistor* -maxdepth 1 ! -type s -perm /077)" ""
    # Even with the folder opened up, the server hangs up on another user.
    chmod 777 "$TEST_SHM"/*~1* "$TEST_SHM"/*~1*/server0.socket
    cp "$(command -v babble)" "$TEST_SHM"
    run -1 env -u LD_PRELOAD setpriv --reuid=nobody --clear-groups "$TEST_SHM/babble" "$TEST_SHM"/*~1*/server0.socket version
    assert_equal "$output" ""
    chmod 700 "$TEST_SHM"/*~1*
    finish
}

@test "when_descriptors_run_short_closed_files_are_flushed_and_open_ones_refused" {
    export UNIVISTOR_FLUSH=manual
    (ulimit -n 256 && start_servers)
    mkdir f g
    COUNT=600 job -n 1 cases many-small f
    COUNT=600 run -1 job -n 1 cases many-open g
    assert_contains "$output" "ulimit -n"
    finish
}

@test "a_path_over_the_limit_is_said_to_bypass_the_cache" {
    local name
    name=$(printf 'x%.0s' {1..250})
    start_servers
    # shellcheck disable=SC2046 # Split on purpose.
    run -0 job -n 1 fileio $(for _ in {1..17}; do echo shell "mkdir\${IFS}$name" chdir "$name"; done) \
        create f write 1 0 1K expect 1 0 1K close
    assert_contains "$output" "4095 bytes"
}

@test "flush_and_wait_fail_for_a_file_that_another_instance_holds" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    echo text >later
    setfattr -n user.univistor -v '2 1 1 future' later
    for command in flush wait put; do
        UNIVISTOR_INSTANCE=other run -1 univistor run -- univistor $command f
        assert_contains "$output" "instance '$UNIVISTOR_INSTANCE' has the rest"
        run -1 univistor $command later
        assert_contains "$output" "a later release"
    done
    UNIVISTOR_EXCLUDE=later run -1 job -n 1 fileio open later
    assert_contains "$output" "a later release"
    finish
}

@test "flush_of_a_folder_takes_names_of_any_bytes_and_no_file_beside_it" {
    export UNIVISTOR_FLUSH=manual
    mkdir run run2
    start_servers
    job -n 1 fileio create $'run/\xff' write 1 0 1M close create run2/f write 2 0 1M close
    flush_files run
    assert_on_disk $'run/\xff' 1 0 1M
    is_marked run2/f
}

# bats test_tags=cluster
@test "commands_that_need_no_server_work_on_every_node" {
    local node
    for node in $(seq "$TEST_NODES"); do
        assert_equal "$(on_node "$node" univistor plan stripes --size 64G --servers 4 --osts 32 --json | jq .stripe_count)" 32
        assert_equal "$(on_node "$node" univistor plan cores --programs 1 --json | jq '.programs[0] | length')" 1
        assert_contains "$(on_node "$node" univistor help put)" --manifest
        run -1 on_node "$node" univistor lustre-check "$TEST_SHM"
        assert_contains "$output" "not on Lustre"
    done
}
