# Real programs whose files are captured. tests/long/applications.bats has the large ones.
# shellcheck disable=SC2016 # For inner shells.

load ../posix

# bats test_tags=cluster
@test "a_program_with_cxx_streams_is_killed_and_restarts" {
    c++ -o program "$TEST_SOURCE/tests/libraries/checkpoints.cc"
    killed_and_restarted 'ckpt*' ../program
    assert_same_trees
}

@test "a_fortran_program_is_killed_and_restarts" {
    gfortran -o program "$TEST_SOURCE/tests/libraries/checkpoints.f90"
    killed_and_restarted 'ckpt*' ../program
    assert_same_trees
}

@test "cp_tar_and_rsync_behave_as_they_do_without_us" {
    same_outcome 'mkdir -p a/b
        pattern 1 0 3M | tee a/large a/b/twin >/dev/null
        pattern 2 0 5 0 5 2M 3 2M+5 9 | dd of=a/sparse conv=sparse bs=4K status=none
        echo text | tee a/small; : >a/empty; ln -s large a/link; ln a/small a/b/hard; chmod 440 a/b/twin
        touch -d @1000000000 a/* a/b/* a/b a
        tar --sort=name --mtime=@0 -cf a.tar a; tar -Sczf ../a.tgz a; tar -df ../a.tgz
        mkdir x; tar -xf ../a.tgz -C x; rm ../a.tgz
        rsync -aH x/a/ r/; rsync -aiHc a/ r/
        pattern 4 0 1K | dd of=a/large conv=notrunc seek=7 bs=1K status=none; touch -d @1100000000 a/large
        rsync -ai --inplace --no-whole-file a/ r/
        cp -a r c; cp a/small c/large; mv c/sparse c/moved
        find x r c -type f -printf "%p %s %n %T@\n" | grep -v c/large | sort; cmp a/large r/large'
    assert_same_trees
}

@test "git_behaves_as_it_does_without_us" {
    export GIT_{AUTHOR,COMMITTER}_{NAME=Test,EMAIL=test@localhost,DATE='1000000000 +0000'} GIT_CONFIG_GLOBAL=/dev/null
    same_outcome 'git init -q -b main r; cd r
        for n in 1 2 3; do pattern $n 0 200K | tee file$n >/dev/null; seq $n 50 | tee text >/dev/null; git add .; git commit -m $n; done
        git checkout -b side HEAD~; echo more | tee -a text; git status --short; git commit -am side; git merge -m merged main
        git gc -q; git fsck --strict; git clone -q . ../clone; git -C ../clone log --stat; git status --short; sha1sum ../clone/file*'
    diff -r -x .git plain cached
    git -C cached/r fsck --strict
}

@test "sqlite_behaves_as_it_does_without_us_in_several_processes" {
    cat >count.py <<'END'
import sqlite3, sys
base = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
base.execute("pragma synchronous = off")
for _ in range(int(sys.argv[2])):
    base.executescript("begin immediate; insert into t select count(*), zeroblob(3000) from t; commit")
if sys.argv[3:]:
    print([base.execute(statement).fetchall() for statement in sys.argv[3:]])
END
    same_outcome 'for mode in delete wal; do
            /usr/bin/python3 ../count.py $mode.db 0 "pragma journal_mode = $mode" "create table t (n unique, b)"
            xargs -P 3 -n 1 /usr/bin/python3 ../count.py $mode.db <<<"40 40 40"
            /usr/bin/python3 ../count.py $mode.db 0 "select count(*), max(n) from t" vacuum "pragma integrity_check"
        done'
    assert_same_trees -x wal.db
    cmp -i 100 {plain,cached}/wal.db # Its header counts how often the writers took turns.
}
