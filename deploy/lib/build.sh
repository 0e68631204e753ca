# shellcheck shell=bash
# Builds in the current folder, which is the checkout, and is silent unless that fails. Builds in
# one folder take turns.

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    return 1
}

# configure FOLDER [CMAKE_OPTION]...
configure() {
    local options=("${@:2}")
    if [[ ! -e $1/CMakeCache.txt ]]; then
        options+=(-G Ninja)
        ! command -v ccache >/dev/null || options+=(-DCMAKE_C_COMPILER_LAUNCHER=ccache)
    fi
    mkdir -p "$1"
    quietly flock "$1" cmake -S . -B "$1" "${options[@]}"
}

# build FOLDER TARGET...
build() {
    quietly flock "$1" cmake --build "$1" --parallel "$(nproc)" --target "${@:2}"
}

# give_back PATH...: what root made in someone's checkout becomes theirs.
give_back() {
    [[ -O . ]] || chown -hR --reference=. "$@" 2>/dev/null || :
}
