# shellcheck shell=bash
# shellcheck disable=SC2154 # selection is set by tests/run
# The lint suite. SELECTION is a pattern for the names of the checks; a second one picks files.

ruff_version=0.14.0

# sources PATTERN...: the project's files of those names, tracked or new.
sources() {
    git -c safe.directory="$PWD" ls-files --cached --others --exclude-standard "$@" |
        { grep -E "${selection[1]:-.}" || :; }
}

lint_warnings() {
    build_plain all
}

lint_layers() {
    /usr/bin/python3 tests/harness/layers.py
}

lint_clang_format() {
    sources '*.[ch]' | xargs -r clang-format-19 --dry-run --Werror
}

lint_clang_tidy() {
    local tidy=(xargs -r -P "$(nproc)" -I{} clang-tidy-19 --quiet {})
    build_plain picket || return
    {
        sources '*.c' ':!*.bpf.c' | "${tidy[@]}" -p build &&
            sources '*.bpf.c' | "${tidy[@]}" -p build/bpf
    } 2>&1 | sed '/^[0-9]* warnings\? generated/d'
}

lint_shellcheck() {
    sources | xargs grep -lIE '^(#!/bin/(ba|busybox )?sh|# shellcheck shell=)' |
        grep -vE '\.(py|md|c)$' | xargs -r shellcheck -x
}

# Debian 12 has no ruff.
lint_ruff() {
    local home=${PICKET_CACHE:-/var/cache/picket-tests}/ruff-$ruff_version
    if [[ ! -x $home/bin/ruff ]]; then
        /usr/bin/python3 -m venv "$home" && quietly "$home/bin/pip" install "ruff==$ruff_version"
    fi || return
    sources '*.py' | xargs -r "$home/bin/ruff" check --quiet --no-cache &&
        sources '*.py' | xargs -r "$home/bin/ruff" format --quiet --no-cache --diff
}

lint_mypy() {
    sources '*.py' ':!tests' | xargs -r mypy --strict --cache-dir=/dev/null
}

lint_yamllint() {
    sources '*.yaml' '*.yml' ':!tests/fuzz' | xargs -r yamllint --strict
}

lint_eslint() {
    sources '*.js' | NODE_PATH=/usr/share/nodejs xargs -r eslint --max-warnings 0
}

lint_tsc() {
    sources '*tsconfig.json' | xargs -r -n 1 tsc --project
}

suite_lint() {
    local check
    for check in warnings layers clang_format shellcheck ruff mypy yamllint eslint tsc clang_tidy; do
        [[ $check =~ ${selection[0]:-.} ]] || continue
        echo "$check"
        if "lint_$check"; then note passed; else note failed "$check"; fi
    done
}
