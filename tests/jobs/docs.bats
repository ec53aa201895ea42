# The manual's commands, the job scripts and what is installed beside the programs.

load ../fixture

# Stand-ins for the user's programs, and launchers that start two ranks whatever they are asked for.
setup() {
    fixture_setup
    local name
    mkdir "$TEST_ROOT/bin"
    for name in mpirun mpiexec srun; do
        cat >"$TEST_ROOT/bin/$name" <<END
#!/bin/bash
while [[ \$1 == -* ]]; do [[ \$1 == *=* ]] || shift; shift; done
case \$1 in
./sim) set -- ./sim create out.h5 write 1 0 1M close ;;
./simulation) set -- ./sim create step_1.h5 write 1 0 1M close ;;
./analysis) set -- ./sim open step_1.h5 expect 1 0 1M close ;;
esac
exec $(type -P mpirun) -n 2 "\$@"
END
        chmod +x "$TEST_ROOT/bin/$name"
    done
    cp "$(command -v fileio)" sim
    export PATH=$TEST_ROOT/bin:$PATH
}

@test "every_sh_block_of_the_manual_runs" {
    local block
    awk -v to="$TEST_ROOT/block" '/^```/ { out = $0 == "```sh" ? to "." ++count : ""; next } out { print >out }' \
        "$TEST_SOURCE"/README.md "$TEST_SOURCE"/docs/*.md
    for block in "$TEST_ROOT"/block.*; do
        # The manual's blocks have no `set -e` of their own.
        [[ $(head -c 2 "$block") == '#!' ]] || sed -i '1i #!/bin/bash' "$block"
        sed -i '1a set -e' "$block"
        chmod +x "$block"
        on_node 1 "$block" </dev/null >"$TEST_ROOT/output" 2>&1 || fail "$(cat "$block" "$TEST_ROOT/output")"
        ! grep 'never used the driver' "$TEST_ROOT/output" || fail "$(<"$block")"
    done
    [[ -e $TEST_ROOT/block.10 ]]
    assert_on_disk out.h5 1 0 1M
    assert_on_disk step_1.h5 1 0 1M
}

@test "the_job_scripts_run" {
    install "$TEST_SOURCE/examples/job.slurm" copy
    run -0 on_node 1 ./copy </dev/null
    assert_contains "$output" "wrote 1.0 MiB"
    assert_on_disk out.h5 1 0 1M
    rm out.h5
    printf 'localhost\nlocalhost\n' >nodes
    PBS_NODEFILE=$PWD/nodes on_node 1 bash "$TEST_SOURCE/examples/job.pbs" </dev/null
    assert_on_disk out.h5 1 0 1M
}

@test "the_scripts_for_a_storage_node_and_for_a_restart_run" {
    printf '#!/bin/sh\nhostname\n' >"$TEST_ROOT/bin/scontrol"
    printf '#!/bin/sh\necho 1 survivor\n' >"$TEST_ROOT/bin/squeue"
    chmod +x "$TEST_ROOT"/bin/*
    on_node 1 bash "$TEST_SOURCE/examples/storage.slurm" </dev/null
    assert_on_disk out.h5 1 0 1M

    rm out.h5
    mv sim real
    # shellcheck disable=SC2016 # For the script.
    printf '#!/bin/sh\n[ "$SLURM_JOB_NODELIST" = survivor ] && exec ./real "$@"\n' >sim
    chmod +x sim
    SLURM_JOB_NUM_NODES=2 UNIVISTOR_LAUNCHER=env on_node 1 bash "$TEST_SOURCE/examples/restart.slurm" </dev/null
    assert_on_disk out.h5 1 0 1M
}

@test "the_settings_page_is_current_and_links_lead_somewhere" {
    local page link links=0
    univistor help --markdown >table
    [[ -s table ]]
    diff table <(sed '1,/^## All settings/d' "$TEST_SOURCE/docs/settings.md" | sed 1d)
    for page in "$TEST_SOURCE"/*.md "$TEST_SOURCE"/docs/*.md; do
        while read -r link; do
            [[ -e $(dirname "$page")/$link ]] || fail "$page links to $link"
            ((++links))
        done < <(grep -oP '\]\(\K[^)#]+' "$page")
    done
    ((links > 20))
}

@test "man_pages_completion_help_and_version_work" {
    local share=$TEST_BUILD/prefix/share page
    for page in "$share"/man/man1/univistor{,-server}.1; do
        LD_PRELOAD='' run -0 groff -man -ww -z "$page"
        assert_equal "$output" ""
    done
    assert_contains "$(<"$share/man/man1/univistor.1")" laminate
    # shellcheck disable=SC2016 # For the inner shell.
    complete_words() { bash -c 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _univistor univistor; echo "${COMPREPLY[*]}"' \
        "$share/bash-completion/completions/univistor" univistor "$@"; }
    assert_equal "$(complete_words st)" "start stop status"
    assert_equal "$(complete_words stop --di)" "--discard"
    assert_equal "$(complete_words run --flush m)" "manual"
    assert_contains "$(univistor --version) $(univistor-server --version) $(univistor-server --help)" --stay
}

@test "the_installed_tree_runs_elsewhere_for_a_user_who_is_not_root" {
    local as_user=(unprivileged)
    [[ -z ${TEST_PRELOAD-} ]] || skip "the sanitizer needs its environment"
    cp -R "$TEST_BUILD/prefix" "$TEST_SHM/moved tree"
    cp sim "$TEST_SHM"
    if ((EUID == 0)); then
        as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
        chown -R nobody "$TEST_SHM"
    fi
    cd "$TEST_SHM"
    run -0 on_node 1 "${as_user[@]}" env -i PATH="$TEST_SHM/moved tree/bin:/usr/bin:/bin" HOME="$TEST_SHM" HYDRA_IFACE=lo \
        UCX_NET_DEVICES=lo univistor run --run-dir "$TEST_SHM" --dram-size 8M -- mpirun -n 2 ./sim create f write 1 0 1M close </dev/null
    assert_contains "$output" "wrote 1.0 MiB"
    assert_on_disk f 1 0 1M
    run -0 readelf -d "moved tree"/{bin/*,lib/*.so,lib/univistor/*.so}
    assert_contains "$output" NEEDED
    run -1 grep -F "$TEST_BUILD" <<<"$output"
}

@test "the_sources_that_go_into_an_mpich_tree_need_libc_only" {
    "$TEST_SOURCE/scripts/client-sources" >sources
    env -u LD_PRELOAD -C "$TEST_SOURCE" \
        xargs cc -std=gnu11 -D_GNU_SOURCE -I. -shared -fPIC -Wl,-z,defs -o "$PWD/client.so" -lpthread <sources
}

@test "the_lint_finds_includes_that_point_up_or_go_round" {
    cp -r "$TEST_SOURCE"/{bridge,cli,client,common,flush,metadata,mpiio,pmpi,preload,protocol,recovery,romio-adio,scheduler} \
        "$TEST_SOURCE"/{server,store,workflow} .
    "$TEST_SOURCE/scripts/check-includes" .
    echo '#include "server/home/private.h"' | tee -a server/member/rings.c >>server/api/stop.c
    echo '#include "flush/primary.h"' >>flush/target.c
    touch server/new.c
    run -1 "$TEST_SOURCE/scripts/check-includes" .
    assert_contains "$output" "server/member/rings.c includes server/home/private.h, which is above it"
    assert_contains "$output" "server/api/stop.c includes server/home/private.h, which is private"
    assert_contains "$output" "these include each other"
    assert_contains "$output" "server/new.c has no header"
}
