# What the scripts share: installing what is missing, and building. Source it from bash.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
llvm_versions=(19 22 21 20 18 17 16 15) # in order of preference, as in cmake/llvm.cmake
missing=()

has() {
    command -v "$1" >/dev/null
}

has_header() {
    has cc && echo "#include <$1>" | cc -E -x c - >/dev/null 2>&1
}

has_library() {
    [[ $(PATH=$PATH:/sbin ldconfig -p) == *"$1"* ]]
}

# has_llvm [MAJOR]: whether that LLVM, or else any that frit supports, is there with its headers.
has_llvm() {
    local version config
    for version in ${1:-${llvm_versions[*]}}; do
        for config in "llvm-config-$version" llvm-config; do
            has "$config" && [[ $("$config" --version) == "$version".* ]] &&
                [[ -f $("$config" --includedir)/llvm-c/Core.h ]] && return 0
        done
    done
    return 1
}

# need PACKAGE TEST...: notes a Debian package for install_missing, unless the test passes.
need() {
    "${@:2}" || missing+=("$1")
}

need_compiler() {
    need build-essential has_header stdio.h
    need cmake has cmake
    need ninja-build has ninja
    need llvm has_llvm
    need libopenblas0-pthread has_library libopenblas.so.0
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Releases carry different versions of LLVM, and their default one may be too old.
llvm_package() {
    local version
    for version in "${llvm_versions[@]}"; do
        if apt-get install --simulate "llvm-$version-dev" >/dev/null 2>&1; then
            echo "llvm-$version-dev"
            return
        fi
    done
    echo "This release has none of LLVM ${llvm_versions[*]}. Add LLVM 19 from the LLVM project's" \
        "own packages, or put the llvm-config of another build on PATH, and run this again." >&2
    return 1
}

install_missing() {
    ((${#missing[@]})) || return 0
    if ! has apt-get || { ((EUID != 0)) && ! has sudo; }; then
        echo "Install these, which are given by their Debian names, and run this again:" >&2
        printf '  %s\n' "${missing[@]}" | sed 's/ llvm$/ llvm-19-dev/' >&2
        exit 1
    fi
    echo "Installing: ${missing[*]}"
    as_root apt-get update -qq || echo "Could not refresh every package list; going on." >&2
    local index
    for index in "${!missing[@]}"; do
        [[ ${missing[index]} != llvm ]] || missing[index]=$(llvm_package) || exit 1
    done
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
    missing=()
}

# build NAME [CMAKE_OPTION...]: configures and builds in build/NAME.
build() {
    cmake -S "$root" -B "$root/build/$1" -G Ninja --log-level=WARNING "${@:2}"
    cmake --build "$root/build/$1"
}

# run_tests NAME [CTEST_OPTION...]: runs the tests of build/NAME.
run_tests() {
    ctest --test-dir "$root/build/$1" --output-on-failure --no-tests=error --timeout 600 \
        --parallel "$(nproc)" "${@:2}"
}

# make_conda PREFIX PACKAGE...
make_conda() {
    micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

has_julia() {
    has julia && julia --startup-file=no -e 'exit(VERSION < v"1.10")'
}

# find_julia: sets `julia` to the one on PATH, or else to conda-forge's, installed in build/julia.
# With no means to install it, `julia` is empty, unless FRIT_REQUIRE_JULIA makes that an error.
find_julia() {
    julia=$root/build/julia/bin/julia
    if has_julia; then
        julia=$(command -v julia)
    elif [[ -x $julia ]]; then
        return
    elif has micromamba; then
        echo "Installing Julia in $root/build/julia"
        make_conda "$root/build/julia" 'julia=1.12'
    else
        echo "The Julia package needs Julia 1.10 or later. Put julia on PATH, or micromamba, with" \
            "which this script installs it." >&2
        [[ -z ${FRIT_REQUIRE_JULIA:-} ]] || exit 1
        julia=
    fi
}

has_elixir() {
    has mix && elixir -e 'System.halt(if Version.match?(System.version(), ">= 1.18.0"), do: 0, else: 1)'
}

# find_elixir: the same for `mix`, in build/elixir, and with FRIT_REQUIRE_ELIXIR.
find_elixir() {
    mix=$root/build/elixir/bin/mix
    if has_elixir; then
        mix=$(command -v mix)
    elif [[ -x $mix ]]; then
        return
    elif has micromamba; then
        echo "Installing Elixir in $root/build/elixir"
        make_conda "$root/build/elixir" 'elixir=1.19'
    else
        echo "The Elixir project needs Elixir 1.18 or later. Put mix on PATH, or micromamba, with" \
            "which this script installs it." >&2
        [[ -z ${FRIT_REQUIRE_ELIXIR:-} ]] || exit 1
        mix=
    fi
}

has_python_headers() {
    has python3 &&
        test -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}

need_python() {
    need python3-venv python3 -c 'import ensurepip'
    need python3-dev has_python_headers
}

# make_venv NAME PIP_ARGUMENT...: makes build/NAME a Python environment that has those packages,
# unless it is one already. Arguments that are files count by their contents.
make_venv() {
    local venv=$root/build/$1 argument wanted
    wanted=$(for argument in "${@:2}"; do
        if [[ -f $argument ]]; then cat "$argument"; else echo "$argument"; fi
    done)
    [[ -x $venv/bin/python && -f $venv/wanted && $(<"$venv/wanted") == "$wanted" ]] && return
    echo "Installing Python packages in $venv"
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
    echo "$wanted" >"$venv/wanted"
}

need_wheel_tools() {
    need_compiler
    need git has git
    need g++ has c++
    need zlib1g-dev has_header zlib.h
    need libzstd-dev has_header zstd.h
}

# Goes to a new folder outside the checkout, which is removed at the end.
enter_temporary_folder() {
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cd "$work"
    unset PYTHONPATH
    export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
}

# build_wheel PYTHON: builds the latest commit into wheel/ of the working folder. Its paths from
# there are always the same, so that with ccache only the binding is compiled for another Python.
build_wheel() {
    rm -rf source objects wheel
    git -c advice.detachedHead=false clone --quiet "$root" source
    CCACHE_BASEDIR=$PWD "$1" -m pip wheel --no-deps --wheel-dir wheel \
        --config-settings build-dir="$PWD/objects" ./source
}
