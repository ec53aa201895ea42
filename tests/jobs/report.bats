# The page of `univistor run --report`.

load ../fixture

# text_of PAGE: its text, as a parser of HTML finds it. Fails on an element that the page has no use for.
text_of() {
    python3 - "$1" <<'END'
import html.parser, sys
class Page(html.parser.HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "img", "a", "link", "b"), tag
        assert not any(name.startswith("on") or name in ("src", "href") for name, _ in attributes), attributes
    def handle_data(self, text):
        print(text, end="|")
Page().feed(open(sys.argv[1], encoding="utf-8").read())
END
}

# bats test_tags=cluster
@test "the_report_has_each_files_write_and_flush_and_the_data_at_risk" {
    run -0 on_node 1 univistor run --flush-rate 8M --report page.html -- \
        fileio create one write 1 0 12M shell 'sleep 1.5' close create two write 2 0 1K close </dev/null
    assert_on_disk one 1 0 12M
    run -0 text_of page.html
    assert_contains "$output" "/one| |12.0 MiB|open for writing: "
    assert_contains "$output" "|being flushed: "
    assert_contains "$output" "/two| |1.0 KiB|"
    assert_contains "$output" "Data at risk|up to 12.0 MiB"
    assert_contains "$output" "DRAM|up to 12.0 MiB of "
    assert_contains "$output" "for its last flush"
}

@test "one_late_sample_does_not_blind_the_report" {
    local server
    start_servers
    server=$(server_pids)
    run -0 univistor run --report page.html -- fileio shell "kill -STOP $server; sleep 0.5; kill -CONT $server" \
        create f write 1 0 1M shell 'sleep 1.5' close </dev/null
    assert_contains "$(text_of page.html)" "/f| |1.0 MiB|open for writing: "
}

@test "names_and_arguments_stay_text_in_the_report" {
    local name=$'<b onclick="x">&amp;\'\n\xff<script>'
    run -0 univistor run --report page.html -- fileio create "$name" write 1 0 1M close </dev/null
    run -0 text_of page.html
    assert_contains "$output" $'/<b onclick="x">&amp;\'\\012'
    assert_contains "$output" "No setting would help"
}

@test "the_report_says_what_to_change" {
    export UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd UNIVISTOR_SSD_SIZE=64M
    run -0 univistor run --dram-size 4M --report page.html -- fileio create f write 1 0 20M close </dev/null
    assert_contains "$(text_of page.html)" "Raise --dram-size"
    run -3 univistor run --report page.html -- sh -c 'exit 3' </dev/null
    run -0 text_of page.html
    assert_contains "$output" "ended with status 3"
    assert_contains "$output" "never used the cache"
}

@test "a_report_that_cannot_be_written_fails_the_run_before_the_program_or_after_the_flush" {
    run -1 univistor run --report missing/page.html -- touch ran </dev/null
    assert_contains "$output" "cannot write the report missing/page.html: No such file"
    [[ ! -e ran ]]
    run -1 univistor run --report /dev/full -- fileio create f write 1 0 1M close </dev/null
    assert_contains "$output" "cannot write the report /dev/full: No space"
    assert_on_disk f 1 0 1M
}

@test "a_run_whose_server_is_killed_has_its_report_and_its_file" {
    # shellcheck disable=SC2016 # The inner shell expands it.
    run -0 univistor run --flush manual --report page.html -- sh -c \
        'fileio create f write 1 0 3M close && sleep 1 && kill -KILL $(univistor status --json | jq .servers[0].pid)' </dev/null
    assert_on_disk f 1 0 3M
    assert_contains "$(text_of page.html)" "waiting for its flush"
}

@test "the_report_tells_of_a_recovery_and_has_the_whole_message_of_a_failure" {
    # shellcheck disable=SC2016 # The inner shell expands it.
    run -0 univistor run --flush manual --report page.html -- sh -c \
        'fileio create f write 1 0 1M close && kill -KILL $(univistor status --json | jq .servers[0].pid)' </dev/null
    assert_contains "$(text_of page.html)" "The servers died"
    run -1 univistor run --flush manual --report page.html -- sh -c \
        'mkdir gone && fileio create gone/g write 1 0 1M close && env -u LD_PRELOAD rm -r gone' </dev/null
    assert_contains "$(text_of page.html)" "$PWD/gone/g"
    mkdir gone
    run univistor recover
}

@test "an_earlier_report_outlives_a_failed_start_and_a_new_one_its_folder" {
    echo earlier >page.html
    run -1 univistor run --report page.html --launcher false -- true </dev/null
    assert_equal "$(<page.html)" earlier
    mkdir out
    univistor run --report out/page.html -- sh -c 'rm -r out && mkdir out' </dev/null
    assert_contains "$(text_of out/page.html)" "ended with status 0"
}
