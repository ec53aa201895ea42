# What the scripts share: installing packages, fetching MPICH's source, and building.

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
cores=${JOBS:-$(nproc)}

say() {
    printf '== %s\n' "$*"
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Prints the comment at the top of the calling script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

# quietly LOG COMMAND...: shows the end of the output only if the command fails.
quietly() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 </dev/null && return
    tail -n 60 "$log" >&2
    die "'$*' failed; all its output is in $log"
}

is_present() {
    case $1 in
    command:*) PATH=$PATH:/usr/sbin:/sbin command -v "${1#*:}" ;;
    module:*) pkg-config --exists "${1#*:}" ;;
    header:*) cc -E -include "${1#*:}" -x c /dev/null ;;
    esac >/dev/null 2>&1
}

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# On a terminal sudo may ask for a password; elsewhere it must not.
can_install() {
    [[ -z ${NO_PACKAGES-} ]] && is_present command:apt-get || return
    ((EUID == 0)) || sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo true; }
}

apt_as_root() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 \
        -o DPkg::Lock::Timeout=300 "$@" </dev/null >/dev/null
}

# need_packages PURPOSE...: installs those rows of packages.txt, or says which are missing.
need_packages() {
    local purpose package probe wanted=() missing=()
    while read -r purpose package probe; do
        [[ " $* " == *" $purpose "* ]] || continue
        is_installed "$package" && continue
        wanted+=("$package")
        is_present "$probe" || missing+=("the ${probe/:/ } (Debian: $package)")
    done <"$top/scripts/packages.txt"

    if ((${#wanted[@]} > 0)) && can_install; then
        say "Installing ${wanted[*]}"
        # One unreachable third-party source fails the update, but need not fail the install.
        apt_as_root update || true
        apt_as_root install --yes --no-install-recommends "${wanted[@]}" || die "apt-get could not install them"
    elif ((${#missing[@]} > 0)); then
        die "install these, or load their modules, and run it again:$(printf '\n  %s' "${missing[@]}")"
    fi
}

# need_python_tools FOLDER: ruff and mypy, in a virtual environment there.
need_python_tools() {
    [[ -x $1/bin/ruff && -x $1/bin/mypy ]] && return
    python3 -m venv "$1"
    quietly "$1/pip.log" "$1/bin/pip" install 'ruff==0.8.*' 'mypy==1.13.*'
}

# need_conda_packages FOLDER PACKAGE...: from conda-forge. Returns 1 if there is no program to install them.
need_conda_packages() {
    local conda
    [[ $(cat "$1/installed" 2>/dev/null) != "${*:2}" ]] || return 0
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "No micromamba, mamba or conda: the tests that need ${*:2} will be skipped." >&2
        return 1
    fi
    rm -rf "$1"
    mkdir -p "${1%/*}"
    quietly "$1.log" "$conda" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
    echo "${*:2}" >"$1/installed"
}

# need_open_mpi BUILD_FOLDER
need_open_mpi() {
    need_conda_packages "$1/openmpi" openmpi=5.0
}

# build_test_programs MPI_FOLDER SOURCE[:LIBRARY]...: from tests/, into MPI_FOLDER/programs. $MPI_LINK may
# replace -lmpi.
build_test_programs() {
    local folder=$1 entry source
    mkdir -p "$folder/programs"
    for entry in "${@:2}"; do
        source=${entry%:*}
        [[ $entry == *:* ]] && entry=-l${entry#*:} || entry=
        # shellcheck disable=SC2086 # Split on purpose.
        cc -D_GNU_SOURCE -O1 -g -pthread -I"$top" -I"$folder/include" -o "$folder/programs/$(basename "$source" .c)" \
            "$top/tests/$source" "$top/tests/programs/check.c" -L"$folder/lib" -Wl,-rpath,"$folder/lib" $entry ${MPI_LINK:--lmpi} ||
            return
    done
}

# The site's own MPI will do. Only a machine with none gets Debian's MPICH.
need_mpi() {
    is_present command:mpicc || need_packages mpich
}

# Debian's parallel HDF5 for the MPI that builds the servers by default, if that is Debian's too.
need_hdf5() {
    case $(realpath "$(command -v mpicc)") in
    /usr/bin/mpicc.mpich) need_packages hdf5 hdf5-mpich ;;
    /usr/bin/opal_wrapper) need_packages hdf5 hdf5-openmpi ;;
    esac
}

# Writes a source entry into FOLDER for each of the machine's binary entries, in either of apt's formats.
derive_source_entries() {
    local list parts file
    eval "$(apt-config shell list Dir::Etc::sourcelist/f parts Dir::Etc::sourceparts/d)"
    for file in "$list" "$parts"*.list; do
        [[ ! -r $file ]] || sed -nE 's/^[[:space:]]*deb[[:space:]]/deb-src /p' "$file"
    done >"$1/one-line.list"
    for file in "$parts"*.sources; do
        [[ ! -r $file ]] || sed -E 's/^types:.*/Types: deb-src/I' "$file" >"$1/${file##*/}"
    done
}

# Sets mpich_source to $MPICH_SOURCE, or else to Debian's source of the installed MPICH 4.0, or else to "". The
# source is fetched through an apt folder of our own, which needs no root and leaves the machine's lists as they are.
# shellcheck disable=SC2034 # For the caller.
find_mpich_source() {
    local version folder=$top/build-sources
    mpich_source=
    if [[ -n ${MPICH_SOURCE-} ]]; then
        mpich_source=$(realpath -e "$MPICH_SOURCE") || die "there is no MPICH source at $MPICH_SOURCE"
        return
    fi
    is_installed libmpich-dev || return 0
    version=$(dpkg-query --show --showformat='${source:Version}' libmpich-dev)
    [[ $version == 4.0* ]] || return 0
    mpich_source=$folder/mpich-${version//[^0-9a-z.-]/_}
    [[ -d $mpich_source ]] || (fetch_mpich_source "$version" "$folder") || mpich_source=
    [[ $mpich_source ]] || say "Going on without the ADIO driver. The PMPI layer serves this MPICH too."
}

need_mpich_source() {
    find_mpich_source
    [[ $mpich_source ]] || die "this needs the source of MPICH 4.0. Unpack a release, and name its folder in MPICH_SOURCE."
}

# fetch_mpich_source VERSION FOLDER: into $mpich_source.
fetch_mpich_source() {
    local version=$1 folder=$2
    need_packages source
    say "Fetching the source of MPICH $version"
    rm -rf "$folder/apt"
    mkdir -p "$folder"/apt/{sources,lists/partial,cache/archives/partial}
    derive_source_entries "$folder/apt/sources"
    cat >"$folder/apt/apt.conf" <<END
Dir::Etc::sourcelist "/dev/null";
Dir::Etc::sourceparts "$folder/apt/sources";
Dir::State::lists "$folder/apt/lists";
Dir::Cache "$folder/apt/cache";
Acquire::Retries "3";
Acquire::Languages "none";
APT::Sandbox::User "root";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
    (
        cd "$folder/apt" || exit
        # Third-party entries often have no sources.
        apt-get -c apt.conf update >update.log 2>&1 || true
        apt-get -c apt.conf source --download-only "mpich=$version" >source.log 2>&1 || {
            die "apt has no source of MPICH $version; see $PWD/source.log. MPICH_SOURCE may name an unpacked release."
        }
        quietly unpack.log dpkg-source --extract mpich_*.dsc unpacked
        mv unpacked "$mpich_source"
    ) || exit
    rm -rf "$folder/apt"
}

# configure_in FOLDER ARGUMENT...: starts afresh only if the arguments are new.
configure_in() {
    local folder=$1
    shift
    mkdir -p "$folder"
    [[ -f $top/configure && -f $top/Makefile.in && -f $folder/Makefile &&
        $(cat "$folder/configure.arguments" 2>/dev/null) == "$top $*" ]] && return

    say "Configuring in $folder"
    [[ ! -f $folder/Makefile ]] || make -C "$folder" distclean >/dev/null 2>&1 || true
    quietly "$folder/autoreconf.log" env -C "$top" autoreconf --install
    quietly "$folder/configure.log" env -C "$folder" "$(realpath --relative-to="$folder" "$top")/configure" "$@"
    echo "$top $*" >"$folder/configure.arguments"
}

# make_in FOLDER TARGET...
make_in() {
    local folder=$1
    shift
    quietly "$folder/make.log" make -C "$folder" -j "$cores" "$@"
}
