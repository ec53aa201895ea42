# Deferred folders, case by case. deferred_random.bats and races.bats have the rest.
# shellcheck disable=SC2016 # For inner shells.

load ../deferred

# inside SCRIPT [NODE]: in a shell that has the libraries.
inside() {
    guarded_on "${2:-1}" bash -ec "$1"
}

# bats test_tags=cluster,gluster,remote
@test "drafts_are_served_on_every_node_and_reach_the_disk_with_the_flush" {
    export UNIVISTOR_FLUSH=manual
    echo old >out/old
    start_servers
    inside 'mkdir out/a out/a/b out/gone && pattern 1 0 4K | tee out/a/b/f out/gone/g >/dev/null && chmod 640 out/a/b/f'
    inside 'mv out/a/b/f out/a/f && touch -c -d @1000000000 out/a/f && rm -r out/gone' 2
    assert_equal "$(inside 'find out -mindepth 1 ! -name ".*" | sort | xargs; stat -c "%a %s %Y" out/a/f; cat out/old' 3)" \
        $'out/a out/a/b out/a/f out/old\n640 4096 1000000000\nold'
    inside 'pattern 1 0 4K | cmp out/a/f' 3
    assert_equal "$(disk_has)" old
    assert_status '.drafts | .files == 1 and .folders == 2 and .made_real == 0'
    assert_contains "$(univistor ls)" "$PWD/out/a/f"
    flush_files
    assert_equal "$(disk_has) $(stat -c '%a %Y' out/a/f)" "a a/b a/f old 640 1000000000"
    assert_on_disk out/a/f 1 0 4K
    stop_servers
}

# bats test_tags=cluster,pmpi,openmpi
@test "an_mpi_file_of_one_rank_is_a_draft_and_one_of_several_is_real" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 1 fileio create out/f write 1 0 4K close open out/f expect 1 0 4K close create out/g close
    assert_equal "$(disk_has)" ""
    job -n 3 fileio open out/f expect 1 0 4K close create out/shared write 2 0 1M close
    assert_equal "$(disk_has)" "f shared"
    finish
    assert_equal "$(disk_has)" "f g shared"
    assert_on_disk out/f 1 0 4K
}

@test "no_system_call_names_a_draft" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    guarded strace -f -e trace=%file -o trace python3 -c 'import os
os.mkdir("out/hidden")
open("out/hidden/a", "w").write("x")
os.rename("out/hidden/a", "out/hidden/b")
assert os.stat("out/hidden/b").st_size == 1 and os.listdir("out/hidden") == ["b"]
os.unlink("out/hidden/b")
os.rmdir("out/hidden")
open("seen", "w")'
    grep -q '"seen"' trace
    run -1 grep 'hidden[/"]' <(grep -v execve trace)
    finish
    assert_equal "$(disk_has)" ""
}

@test "a_stalled_file_system_holds_no_call_on_a_draft" {
    use_shape gluster
    mkdir -p out
    export UNIVISTOR_FLUSH=manual
    start_servers
    inside "cp /etc/passwd $UNIVISTOR_DEFER/first"
    stall_shared
    inside "mkdir $UNIVISTOR_DEFER/d && cp /etc/passwd $UNIVISTOR_DEFER/d/a" 2
    inside "mv $UNIVISTOR_DEFER/d/a $UNIVISTOR_DEFER/d/b && rm $UNIVISTOR_DEFER/first && cmp /etc/passwd $UNIVISTOR_DEFER/d/b" 3
    resume_shared
    cd ../work
    finish
    assert_equal "$(disk_has)" "d d/b"
}

# bats test_tags=cluster,gluster
@test "deferral_goes_on_after_each_flush" {
    local n
    start_servers
    for n in 1 2 3 4 5 6; do
        inside "cp /etc/passwd out/$n" $((n % 3 + 1))
        flush_files
    done
    assert_status '.drafts | .made == 6 and .made_real == 6'
    finish
}

@test "permissions_bind_as_they_do_on_the_disk" {
    local script='mkdir $0/d; echo x | tee $0/d/f; chmod 400 $0/d/f; echo y | tee -a $0/d/f; chmod 0 $0/d/f; cat $0/d/f
        test -r $0/d/f; echo $?; chmod 500 $0/d; touch $0/d/g; rm -f $0/d/f; ls $0/d'
    export UNIVISTOR_FLUSH=manual
    mkdir ref
    on_node 1 unprivileged univistor start </dev/null
    diff <(guarded unprivileged bash -c "$script" out 2>&1) <(unprivileged bash -c "$script" ref 2>&1 | sed s/ref/out/)
    assert_status '.drafts.made >= 2'
    finish
    diff <(tree out) <(tree ref)
}

# bats test_tags=cluster
@test "with_flush_off_the_folder_is_a_temporary_file_system" {
    echo old >out/old
    UNIVISTOR_FLUSH=off univistor run --quiet -- bash -ec 'mkdir out/d out/e && cp /etc/passwd out/d/a && cmp out/d/a /etc/passwd
        pattern 1 0 1M | tee out/e/large >/dev/null && pattern 1 0 1M | cmp out/e/large
        env -u LD_PRELOAD test ! -e out/d'
    assert_equal "$(ls -A out)" old
}

# bats test_tags=cluster,gluster
@test "a_draft_that_outgrows_its_room_goes_on_as_a_cached_file" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    inside 'mkdir out/d && pattern 1 0 1M+1 | dd of=out/d/f bs=4K iflag=fullblock status=none'
    assert_status '.drafts.made_real == 1 and .totals.flushed_bytes == 0'
    finish 1048577
    assert_on_disk out/d/f 1 0 1M+1
}

# bats test_tags=cluster
@test "what_needs_a_real_file_gets_one" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    inside 'mkdir out/{bin,here,locked,left} && echo "echo ran" | tee out/{bin/program,linked,untouched} >/dev/null
        chmod +x out/bin/program
        [[ $(PATH=$PWD/out/bin:$PATH env program) == ran ]]
        ln out/linked out/link
        (cd out/here)
        flock out/locked bash -c "! flock -n out/locked true"'
    assert_equal "$(disk_has)" "bin bin/program here link linked locked"
    finish
}

# bats test_tags=cluster,gluster
@test "a_process_sees_one_inode_number_before_the_flush_and_after_it" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    guarded python3 -c 'import os, sqlite3
os.mkdir("out/d")
open("out/d/f", "w").close()
look = lambda: [os.stat("out/d").st_ino, os.stat("out/d/f").st_ino, os.fstat(os.open("out/d/f", os.O_RDONLY)).st_ino]
before = look()
os.link("out/d/f", "out/d/g")
assert look() == before and os.path.samefile("out/d/f", "out/d/g")
with sqlite3.connect("out/base") as base:
    base.execute("create table t(x)")
    base.execute("insert into t values(1)")'
    assert_status '.drafts.made_real >= 2'
    finish 0
}

@test "everyday_programs_leave_what_they_do_on_the_disk" {
    local script='cd $0; cp -a "$1" copy; tar cf all.tar copy; mkdir again; tar xf all.tar -C again; rsync -a again/ synced
        sed -i s/the/THE/ copy/*.md; git -C copy init -q; git -C copy add .; git -C copy -c user.name=a -c user.email=a commit -qm a
        git clone -q copy clone; rm -rf again all.tar {copy,clone}/.git'
    mkdir ref
    bash -ec "$script" ref "$TEST_SOURCE/docs"
    start_servers
    guarded bash -ec "$script" out "$TEST_SOURCE/docs"
    assert_status '.drafts.made > 100'
    finish
    diff <(tree out) <(tree ref)
}

# bats test_tags=cluster
@test "outsiders_can_tell_that_the_folder_is_behind" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    inside 'cp /etc/passwd out/f'
    run -1 univistor verify out
    assert_contains "$output" "NOT WHOLE"
    run -1 univistor verify out/f
    flush_files
    univistor verify out out/f
    finish
    assert_equal "$(ls -A out)" f
}

# bats test_tags=cluster,gluster
@test "a_name_that_an_outsider_has_taken_loses_neither_file" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    inside 'mkdir out/d && echo ours | tee out/f out/d/g >/dev/null'
    mkdir out/d
    echo theirs | tee out/f out/d/h >/dev/null
    run -1 stop_servers
    assert_contains "$output" "$PWD/out/f.univistor-"
    assert_equal "$(cat out/f out/f.univistor-* out/d/{g,h} | xargs)" "theirs ours ours theirs"
}

# bats test_tags=cluster,gluster
@test "recovery_restores_the_names_and_until_then_programs_are_refused" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    inside 'mkdir -p out/a/empty && echo one | tee out/a/f out/taken >/dev/null'
    inside 'echo two | tee out/a/g >/dev/null && mv out/a out/b' 2
    kill_server
    echo theirs >out/taken
    run -1 inside 'touch out/new'
    assert_contains "$output" "univistor recover"
    run -1 univistor recover
    assert_contains "$output" "$PWD/out/taken.univistor-"
    assert_equal "$(cat out/b/{f,g} out/taken{,.univistor-*} | xargs)" "one two theirs one"
    [[ -d out/b/empty && ! -e out/a && ! -L out/.univistor-behind ]]
    assert_nothing_left
}

@test "a_lost_node_takes_only_its_own_drafts_and_the_mark_stays" {
    use_shape cluster
    export UNIVISTOR_FLUSH=manual
    start_servers
    inside 'mkdir out/d && echo lost | tee out/d/lost >/dev/null' 2
    inside 'echo kept | tee out/d/kept >/dev/null' 3
    kill_server
    on_node 2 find "$TEST_SHM" -mindepth 1 -delete
    run -1 univistor recover
    assert_equal "$(disk_has) $(<out/d/kept)" "d d/kept kept"
    run -1 univistor verify out
    univistor recover --accept out
    univistor verify out
}

# bats test_tags=cluster
@test "a_checkpoint_of_drafts_lands_however_slow_the_flush" {
    local n steps
    export UNIVISTOR_FLUSH_RATE=200K
    start_servers
    guarded python3 -c 'import os, shutil, time
for step in range(1, 6):
    os.mkdir(f"out/{step}")
    for name in "abcd":
        with open(f"out/{step}/{name}", "w") as file:
            file.write("x" * 30000)
    shutil.rmtree(f"out/{step - 1}", ignore_errors=True)
    time.sleep(0.2)
os.system("univistor status --json >status")'
    jq -e '.drafts.made_real >= 4' status
    kill_server
    for n in $(seq "$TEST_NODES"); do on_node "$n" find "$TEST_SHM" -mindepth 1 -delete; done
    run univistor recover
    steps=$(find out -type f -size 30000c -printf '%h\n' | uniq -c | awk '$1 == 4' | wc -l)
    ((steps >= 1)) || fail "no whole checkpoint in: $(disk_has)"
}

@test "the_commands_take_the_paths_of_drafts" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    inside 'echo text | tee out/{a,b,c} >/dev/null'
    univistor rm out/a
    univistor flush out/b
    assert_equal "$(disk_has)" b
    univistor get out/c copy
    assert_equal "$(<copy)" text
    finish
    assert_equal "$(disk_has)" "b c"
}

@test "a_run_that_makes_only_drafts_gets_its_summary" {
    unset UNIVISTOR_DEFER
    run -0 univistor run --defer out -- cp /etc/passwd out/f
    assert_contains "$output" "univistor: wrote"
    cmp /etc/passwd out/f
}

@test "folders_that_cannot_be_deferred_are_refused" {
    mkdir out/inner
    UNIVISTOR_DEFER=out,out/inner run ! start_servers
    assert_contains "$output" "overlaps"
    UNIVISTOR_DEFER=/ run ! start_servers
    assert_contains "$output" "UNIVISTOR_DEFER"
}

@test "the_peak_lag_counts_drafts_that_have_arrived" {
    UNIVISTOR_FLUSH=async start_servers
    guarded fileio create "$UNIVISTOR_DEFER/f" write 1 0 1K close
    guarded univistor flush
    assert_status '.totals.lag_seconds == 0 and .totals.peak_lag_seconds > 0'
}
