# What the tests of captured files share.

load ../crash

# same_as_libc RANKS SEED EPISODES: see tests/programs/random_calls.c. The servers are running.
same_as_libc() {
    rm -rf plain cached
    mkdir -p {plain,cached}/files
    (cd plain/files && mpirun -n "$1" random_calls "${@:2}")
    (cd cached/files && UNIVISTOR_POSIX='f*' job -n "$1" random_calls "${@:2}")
    flush_files
    diff -r -U 12 plain cached | head -n 60
    diff -rq plain cached
}
