#!/usr/bin/env bats
# put, get, ls, du, find, grep, rm, verify and laminate. In a cluster, the commands run on the third node.
# bats file_tags=cluster

load ../fixture

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual
}

tool() {
    on_node 3 univistor "$@"
}

# A failure shows in the output, since a test that expects no names would not notice it otherwise.
names() {
    { tool "$@" || echo "(status $?)"; } | sed "s|^$PWD/||" | paste -sd ' '
}

assert_nothing_flushed() {
    assert_status '.totals.flushed_bytes == 0'
}

@test "put_spreads_a_file_over_the_servers_and_a_restart_reads_it_from_memory" {
    mkdir -p in/deep
    pattern 1 0 13M+5 >in/large
    pattern 2 0 10 >in/deep/small
    touch in/empty
    local before
    before=$(stat -c '%s %y' in/large)
    start_servers
    assert_equal "$(tool put --json in in/large | jq -c '[.files, .bytes]')" "[3,$(((13 << 20) + 15))]"
    assert_equal "$(file_status in/large '[.bytes.dram, .dirty] | @sh')" "$(((13 << 20) + 5)) 0"
    job -n 3 fileio open in/large expect-share 1 0 13M+5 close open in/deep/small expect 2 0 10 close
    assert_status '.read_bytes | .pfs == 0 and .local > .remote'
    tool verify --compare in
    stop_servers
    assert_equal "$(stat -c '%s %y' in/large)" "$before"
}

@test "put_never_hides_newer_bytes" {
    pattern 1 0 1M | tee dirty >changed
    start_servers
    job -n 1 fileio update dirty write 2 0 1M close
    tool put dirty changed
    pattern 3 0 1M+1 >changed
    job -n 2 fileio open dirty expect 2 0 1M close open changed expect 3 0 1M+1 close
}

@test "put_of_more_than_fits_says_so_and_the_file_still_reads_right" {
    export UNIVISTOR_DRAM_SIZE=4M
    pattern 1 0 40M >large
    start_servers
    run -1 tool put large
    assert_contains "$output" "room"
    job -n 2 fileio open large expect-share 1 0 40M close
}

@test "put_never_evicts_one_part_of_a_file_for_another" {
    pattern 1 0 100M >large
    start_servers
    for _ in 1 2 3 4 5 6; do
        run -1 tool put --here large
        assert_contains "$output" "room"
    done
}

@test "manifest_may_have_comments_blank_lines_quotes_crlf_and_a_byte_order_mark" {
    local manifest
    for name in a 'b c' 'd #1' 'é,'; do echo text >"$name"; done
    printf '%s\n' a 'b c' 'd #1' 'é,' >plain
    printf '\xef\xbb\xbf# inputs\r\n\r\n  a  # first\r\n"b c"\r\n%s #second\r\n"é,"' "'d #1'" >typed
    start_servers
    for manifest in plain typed; do
        tool put --manifest $manifest
        assert_equal "$(names ls)" 'a b c d #1 é,'
        tool rm -r --cache-only .
    done
    run -1 tool put -m - <<<$'a\nmissing'
    assert_contains "$output" "'missing' (-, line 2): there is no such file"
    assert_equal "$(names ls)" a
}

@test "line_of_a_manifest_never_stands_for_another_file" {
    local name odd=('"a"' ' a' 'a ' 'a # b' '# a' 'a,' $'a\rb')
    for name in a b "${odd[@]}"; do echo text >"$name"; done
    start_servers
    printf '%s\n' "${odd[@]}" | tool put -m -
    tool ls -0 | LC_ALL=C sort -z | cmp - <(printf '%s\0' "${odd[@]/#/$PWD/}" | LC_ALL=C sort -z)
    tool rm -r .
    # shellcheck disable=SC2088 # The tilde is to stay as it is.
    for name in ' a' 'a ' 'a,' 'a;' 'a #1' 'a b' '~/a' '""'; do
        HOME=$PWD run -1 tool put -m - <<<"$name"
        assert_contains "$output" "'$name' (-, line 1): there is no such file"
    done
    ln -s nowhere '"a"'
    run -1 tool put -m - <<<'"a"'
    assert_contains "$output" 'cannot read "a"'
    assert_equal "$(names ls)" ""
}

@test "manifest_that_is_not_lines_of_utf8_or_is_too_long_is_refused" {
    echo text >a
    echo a | iconv -f UTF-8 -t UTF-16 >wide
    truncate -s 2G huge
    start_servers
    run -1 tool put -m wide
    assert_contains "$output" "cannot read wide: it has NUL bytes, so it is UTF-16 or not text. Save it as UTF-8"
    run -1 tool put -m /dev/zero
    assert_contains "$output" "NUL bytes"
    run -1 tool put -m huge
    assert_contains "$output" "longer than the limit of 1.0 GiB"
    run -1 tool put -m - <<<$'# inputs\ra\r'
    assert_contains "$output" "End lines with LF or CRLF"
    assert_equal "$(names ls)" ""
}

@test "get_copies_files_and_folders_without_a_flush" {
    mkdir -p out/deep into
    start_servers
    job -n 2 fileio create out/a write 1 0 5M+1 close create out/deep/sparse write 2 20M 10 resize 40M close
    tool get out/a - | cmp - <(pattern 1 0 5M+1)
    tool get out/a copy
    tool get out/ into
    cmp copy <(pattern 1 0 5M+1)
    cmp copy into/out/a
    cmp into/out/deep/sparse <(pattern 0 0 20M 2 20M 10 0 0 20M-10)
    (($(stat -c %b into/out/deep/sparse) < 1000))
    run -1 tool get out/a out
    assert_contains "$output" "the file itself"
    run -1 tool get out out/deep
    assert_contains "$output" "inside the folder itself"
    run -1 tool get out/a /dev/full
    assert_contains "$output" "No space left"
    run -1 on_node 1 strace -o /dev/null -P /dev/zero -e inject=close:error=EIO univistor get out/a /dev/zero
    assert_contains "$output" "cannot write /dev/zero"
    assert_nothing_flushed
}

@test "ls_du_and_find_describe_what_is_cached" {
    mkdir run run2
    echo plain | tee staged >uncached
    start_servers
    job -n 2 fileio create run/a.h5 write 1 0 2M close create run/b.txt write 1 0 100 close create run2/c.h5 close
    tool put staged
    assert_equal "$(names ls)" "run/a.h5 run/b.txt run2/c.h5 staged"
    assert_equal "$(names ls run run/a.h5)" "run/a.h5 run/b.txt"
    assert_contains "$(tool ls -l run/a.h5)" "2.0 MiB"
    assert_equal "$(tool ls --json | jq -S 'map({path, size, dirty, bytes, state})')" \
        "$(univistor status --json | jq -S '.files | sort_by(.path) | map({path, size, dirty, bytes, state})')"
    assert_equal "$(tool du --json run staged | jq -c '[.files, .size, .dirty, .bytes.dram, .paths[].files]')" \
        "[3,2097258,2097252,2097258,2,1]"
    assert_contains "$(tool du)" "4  total"
    assert_equal "$(names find --name '*.h5')" "run/a.h5 run2/c.h5"
    assert_equal "$(names find --dirty --size -1K)" run/b.txt
    assert_equal "$(names find --clean --in DRAM)" staged
    assert_equal "$(tool find --size +1G --json)" "[]"
    run -1 tool ls uncached
    assert_contains "$output" "not in the cache"
    assert_nothing_flushed
}

@test "odd_names_stay_text" {
    local name=$'a b\n\e[31m\xff"'
    start_servers
    job -n 1 fileio create plain text found 0 close
    guarded mv plain "$name"
    assert_equal "$(names ls)" 'a b\n\033[31m\377"'
    assert_equal "$(names grep -l found)" 'a b\n\033[31m\377"'
    assert_equal "$(tool ls --json | jq -r '.[0].path')" "$PWD/"$'a b\n\e[31m\xef\xbf\xbd"'
    tool ls -0 | cmp - <(printf '%s\0' "$PWD/$name")
    tool rm -r .
    [[ ! -e $name ]]
}

@test "grep_finds_lines_also_across_blocks_and_in_binary_files" {
    start_servers
    job -n 1 fileio create log text $'step 1\nEnergy 1.5\n\nenergy 2x5' 0 close create data text needle 4M-3 close
    assert_equal "$(tool grep -in '^energy' log)" $'2:Energy 1.5\n4:energy 2x5'
    assert_equal "$(tool grep -c '[12].5' log) $(tool grep -cF .5 log) $(tool grep -c '^$' log)" "2 1 1"
    assert_equal "$(names grep needle)" "data: binary file matches"
    assert_equal "$(tool grep --json step | jq -c '.[] | [.line, .text]')" '[1,"step 1"]'
    run -1 tool grep absent
    run -2 tool grep '(' log
    assert_contains "$output" "Unmatched ("
    assert_nothing_flushed
}

@test "rm_deletes_only_what_is_cached_and_can_keep_the_file" {
    mkdir run
    echo plain >run/uncached
    start_servers
    job -n 2 fileio create a write 1 0 1M close create run/b write 1 0 1M close create kept write 2 0 1M close
    run -1 tool rm run
    assert_contains "$output" "is a folder"
    run -1 tool rm run/uncached
    assert_contains "$output" "not in the cache"
    tool rm a
    tool rm -rf run missing
    assert_nothing_flushed
    tool rm --cache-only kept
    assert_equal "$(names ls)" ""
    assert_equal "$(find . -type f | sort | paste -sd ' ')" "./kept ./run/uncached"
    cmp kept <(pattern 2 0 1M)
}

@test "verify_tells_whole_files_from_partial_and_damaged_ones" {
    start_servers
    job -n 2 fileio create a write 1 0 1M close
    run -1 tool verify a
    assert_contains "$output" "NOT WHOLE"
    UNIVISTOR_INSTANCE=other run -1 tool verify --json .
    assert_equal "$(jq -c 'map([.path, .whole])' <<<"$output")" '[["./a",false]]'
    flush_files
    tool verify --compare a

    touch -r a ../stamp
    printf '\0' | dd of=a bs=1 seek=777 conv=notrunc status=none
    touch -r ../stamp a
    run -1 tool verify --compare a
    assert_contains "$output" "at byte 777"
    stop_servers
    assert_equal "$(tool verify a)" "a: whole"
}

@test "laminated_file_is_read_and_flushed_but_never_written_again" {
    start_servers
    job -n 2 fileio create a write 1 0 1M close hint univistor_laminate on create b write 1 0 1M close
    tool laminate a
    job -n 3 fileio forbidden a forbidden b open a expect 1 0 1M close
    stop_servers
    cmp a <(pattern 1 0 1M)
    cmp a b
    assert_equal "$(find a b -perm /222)" ""
}

@test "missing_path_or_instance_is_a_clear_error" {
    local command
    failure_of() { if [[ $1 == grep* ]]; then echo 2; else echo 1; fi; } # For grep, 1 is "no match".
    for command in put 'get absent' ls du find 'grep x' rm laminate; do
        # shellcheck disable=SC2086 # Split on purpose.
        run "-$(failure_of "$command")" tool $command absent
        assert_contains "$output" "univistor start"
    done
    start_servers
    for command in put 'get absent' ls du find 'grep x' rm laminate verify; do
        # shellcheck disable=SC2086 # Split on purpose.
        run "-$(failure_of "$command")" tool $command absent
        assert_contains "$output" "absent: No such file"
    done
}
