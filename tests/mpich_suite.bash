# MPICH's own I/O tests. They are built from the source that ROMIO was, into the build folder.

load ../fixture

suite=$TEST_BUILD/mpich-suite
export suite_cc=mpicc.mpich suite_fc=mpifort.mpich
mpich=$(sed -n 's/^MPICH_SOURCE = //p' "$TEST_BUILD/Makefile")

# These move gigabytes or, in the case of the last, make tens of thousands of calls. tests/long runs them.
# shellcheck disable=SC2034 # For the tests.
huge='bigtype|i_bigtype|big_extents|large_array|large_file|coll_perf|i?write[a-z]*f90'

# Prints "NAME RANKS ARGUMENT..." for each test, and its source to descriptor 5.
list_tests() {
    local folder name ranks source
    for folder in io f90/io f08/io; do
        while read -r name ranks _; do
            for source in "$mpich/test/mpi/$folder/$name".{c,f90} "generated/$folder/$name.f90"; do
                [[ ! -e $source ]] || break
            done
            # MPICH's release lacks the template that these are generated from. Their twins in f08/io do run.
            [[ ! -e $source && $folder/$name =~ ^f90/io/i?write ]] && continue
            # They pass a token between the ranks for each call, which takes minutes with more ranks than cores.
            [[ $source != generated/* ]] || ranks=2
            echo "${folder%/*}-$name $source" >&5
            # Given a bare name, this one prints its usage and exits.
            echo "${folder%/*}-$name $ranks $([[ $name == i_aggregation1 ]] || echo testfile)"
        done < <(grep -h '^[a-z]' "$mpich/test/mpi/$folder"/testlist*)
    done
    for source in "$mpich"/src/mpi/romio/test/*.{c,c.in,f.in}; do
        name=$(basename "$source" | cut -d. -f1)
        echo "romio-$name $source" >&5
        case $name in
        error | status | large_file) echo "romio-$name 1 -fname testfile" ;;
        i_noncontig | noncontig | noncontig_coll) echo "romio-$name 2 -fname testfile" ;;
        big_extents | external32) echo "romio-$name 1 testfile" ;;
        types_with_zeros) echo "romio-$name 2 testfile" ;;
        aggregation1) echo "romio-$name 4 -h -f testfile" ;;
        aggregation2 | hindexed | darray_read) echo "romio-$name 4 testfile" ;;
        syshints) echo "romio-$name 1 $mpich/src/mpi/romio/test/test_hintfile" ;;
        *) echo "romio-$name 4 -fname testfile" ;;
        esac
    done
}

# compile NAME SOURCE MPICH: the compiler's messages go to NAME.log.
compile() {
    local plain helpers
    plain=$1.$(basename "${2%.in}" | cut -d. -f2)
    sed -e 's/@F77MPIOINC@//; s/@FORTRAN_MPI_OFFSET@/integer*8/; s/@MPI_OFFSET_KIND[12]@//; s/@F77GETARGDECL@//' \
        -e 's/@F77GETARG@/call getarg(i,str)/; s/@F77IARGC@/iargc()/; s/@FORTRAN_EXTERNAL@//' \
        -e 's/@MPI_OFFSET_TYPE@/long/; s/@LL@/ld/g' "$2" >"$plain"
    case $1 in
    io-* | *-c2f90multio) helpers=(mtest.o mtest_single.o mtest_common.o) ;;
    f90-* | f08-*) helpers=("mtest_${1%%-*}.o") ;;
    esac
    [[ $1 != *c2f2cio* ]] || {
        # The copy for mpi_f08 returns a variable that it never declares.
        sed 's|../../include/||; s/MTestReturnValue(errs)/0/' "$(dirname "$2")/c2f902cio.c" >"$1.part.c"
        helpers+=("$1.part.c")
    }
    if [[ $plain == *.c ]]; then
        "$suite_cc" -w -I. -I"$3/test/mpi/include" -o "$1" "$plain" "${helpers[@]}" -lm
    else
        "$suite_fc" -w -fallow-argument-mismatch -I. -I"$3/test/mpi/include" -o "$1" "$plain" "${helpers[@]}"
    fi >"$1.log" 2>&1 || {
        echo "$1 does not compile: $(head -n 8 "$1.log")" >&2
        return 1
    }
}

# MPICH makes most of its Fortran write tests from a template.
generate_sources() {
    mkdir -p generated/f08/io
    env -C generated/f08/io perl <(sed 1d "$mpich/test/mpi/maint/testmerge.in") -defn="$mpich/test/mpi/maint/common.defn" \
        "$mpich"/test/mpi/f08/io/ioharness.{defn,tlt}
}

build_suite() (
    mkdir -p "$suite"
    cd "$suite" || exit
    exec 6>lock && flock 6
    [[ ! tests -nt $TEST_SOURCE/tests/mpich_suite.bash ]] || exit 0
    printf '#define %s 1\n' HAVE_{STDIO,STDLIB,STRING,STDARG,UNISTD,STDINT}_H HAVE_MPI_{IO,WIN_CREATE} STDC_HEADERS >mpitestconf.h
    printf '#define %s\n' 'THREAD_PACKAGE_NAME THREAD_PACKAGE_NONE' 'F77_NAME_LOWER_USCORE' >>mpitestconf.h
    "$suite_cc" -w -c -I. -I"$mpich/test/mpi/include" "$mpich"/test/mpi/util/mtest{,_single,_common}.c
    "$suite_fc" -w -c "$mpich"/test/mpi/util/mtest_f{90,08}.f90
    generate_sources
    list_tests >list 5>sources
    export -f compile
    # shellcheck disable=SC2016 # For the inner shell.
    xargs -P "$(nproc)" -L 1 bash -c 'compile "$1" "$2" "$0"' "$mpich" <sources || has_shape openmpi || exit
    # Some use what only MPICH has.
    while read -r name rest; do [[ ! -x $name ]] || echo "$name $rest"; done <list >built
    mv built tests
)

# passes LAUNCHER NAME RANKS ARGUMENT...
passes() {
    guarded rm -rf run && mkdir run # The last test's files may still be on their way to the disk.
    (cd run && "$1" -n "$3" "$suite/$2" "${@:4}") >output 2>&1 || return
    grep -qi 'no errors' output || ! grep -qi 'error\|fail' output
}

# run_suite GREP_ARGUMENT...: each chosen test must pass through the cache, unless it fails on the MPI's own I/O too.
run_suite() {
    local words failures=() ran=0 excused=0 cached=0 opens=0 before most_excused=3
    if has_shape openmpi; then
        suite+=-openmpi suite_cc=mpicc suite_fc=mpifort most_excused=15
        export OMPI_CC=cc OMPI_FC=${TEST_FC:-gfortran}
    fi
    build_suite
    start_servers
    while read -ra words; do
        before=$opens
        if passes job "${words[@]}"; then
            opens=$(status_of .totals.opens)
            ((++ran, cached += opens > before)) || true
        else
            univistor status >/dev/null # With dead servers, every later test would wait for them.
            mv output "$TEST_ROOT/cached.out"
            if passes mpirun "${words[@]}"; then
                failures+=("${words[0]}: $(head -n 8 "$TEST_ROOT/cached.out")")
            else
                echo "# ${words[0]} fails without the cache too" >&3
                ((++excused))
            fi
        fi
    done < <(grep -E "$@" "$suite/tests")
    echo "# $ran passed, of which $cached opened a cached file" >&3
    ((${#failures[@]} == 0)) || fail "$(printf '%s\n' "${failures[@]}")"
    ((excused <= most_excused)) || fail "$excused tests fail without the cache too, so they prove nothing"
    ((cached > 0 && ran - cached <= 3))
    stop_servers
}
