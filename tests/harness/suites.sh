# shellcheck shell=bash
# shellcheck disable=SC2154 # suite, selection and scratch are set by tests/run
# The suites of tests/run. Each notes its tests' results, and fails if it could not run them.

build_plain() {
    configure build -DPICKET_TESTS=ON -DPICKET_WERROR=ON && build build "$@"
}

# The unit tests and the fuzzers share their libraries.
build_sanitized() {
    configure build-sanitize -DPICKET_TESTS=ON -DPICKET_WERROR=ON -DPICKET_SANITIZE=ON \
        -DPICKET_FUZZ=ON -DCMAKE_C_COMPILER=clang-19 -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link \
        -DCMAKE_C_FLAGS_RELWITHDEBINFO='-O1 -g1' && build build-sanitize "$@"
}

# selected KIND: the programs of the selected tests/KIND/LAYER/PREFIX_NAME.c files.
selected() {
    find "tests/$1" -name 'test_*.c' -o -name 'fuzz_*.c' | sort |
        sed -E 's,tests/(\w+)/(\w+)/(test|fuzz)_(.+)\.c,\1_\2_\4,' | grep -E "${selection[0]:-.}"
}

suite_unit() {
    local programs program output status word
    mapfile -t programs < <(selected unit)
    build_sanitized "${programs[@]}" || return
    for program in "${programs[@]}"; do
        output=$(timeout 300 "build-sanitize/tests/unit/$program" 2>&1)
        status=$?
        while read -r word; do
            if [[ $word == OK ]]; then
                note passed
            elif [[ ${CI:-} == true ]]; then
                status=1
            else
                note skipped
            fi
        done < <(sed -nE '/test\(s\) run/,/Running/d; s/^\[ +(OK|SKIPPED) +\].*/\1/p' <<<"$output")
        if ((status)); then
            grep -vE '^\[ +(RUN|OK) +\]' <<<"$output"
            note failed "$program"
        elif [[ $output == *SKIPPED* ]]; then
            grep -i skip <<<"$output"
        fi
    done
    echo "${#programs[@]} programs"
}

suite_fuzz() {
    local programs program stem corpus inputs
    mapfile -t programs < <(selected fuzz)
    build_sanitized "${programs[@]}" || return
    for program in "${programs[@]}"; do
        stem=${program#fuzz_}
        stem=tests/fuzz/${stem/_//}
        corpus=$(mktemp -d)
        inputs=("$corpus")
        [[ ! -d $stem.seeds ]] || inputs+=("$stem.seeds")
        [[ ! -f $stem.dict ]] || inputs+=("-dict=$stem.dict")
        if "build-sanitize/tests/fuzz/$program" -seed=1 -timeout=20 \
            -max_total_time="${PICKET_FUZZ_SECONDS:-3}" -artifact_prefix=build-sanitize/ \
            "${inputs[@]}" >"$corpus.log" 2>&1; then
            echo "$program: $(tail -n 1 "$corpus.log")"
            note passed
        else
            tail -n 60 "$corpus.log"
            note failed "$program"
        fi
        rm -r "$corpus" "$corpus.log"
    done
}

# Once in a run, for whichever lane asks first.
prepare_package() (
    flock 9
    [[ -s $scratch/packaged ]] || { tests/harness/prepare-package 9>&- && echo yes >&9; }
) 9>>"$scratch/packaged"

# run_pytest OUT: in the place that $suite names.
run_pytest() {
    local pytest=(env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 /usr/bin/python3 -m pytest -q)
    local guest=(tests/harness/guest --out "$1" --timeout "${PICKET_GUEST_SECONDS:-1200}")
    pytest+=(-c tests/pytest.ini "${selection[@]}")
    [[ " ${selection[*]}" == *" tests/"* ]] || pytest+=(tests/e2e)
    case $suite in
    sealed | kafka | soak | agents) PICKET_OUT=$1 deploy/lib/seal "${pytest[@]}" && return || return ;;
    without-bpf) guest+=(--kernel 6.1 --append 'lsm=landlock,lockdown,yama') ;;
    agents-lsm) guest+=(--kernel 6.12) ;;
    containers) guest+=(--kernel 6.12 --with containers --systemd) ;;
    *) guest+=(--kernel "$suite") ;;
    esac
    # Compiles the tests here, where that is quick.
    if [[ $("${pytest[@]}" --collect-only) == *test_package.py::* ]]; then
        prepare_package || return
    fi
    "${guest[@]}" "${pytest[@]}"
}

check_events() {
    local schema=../shared/formats/ocsf/ocsf-1.8.0.schema.json
    compgen -G "$1/*.jsonl" >/dev/null || return 0
    if [[ -f $schema ]]; then
        /usr/bin/python3 tests/harness/validate.py "$schema" "$1" && note passed &&
            /usr/bin/python3 tests/harness/ecs.py ../shared/formats/ecs/*.tsv build/picket "$1" &&
            note passed
    else
        echo "Events were not checked: $schema is absent"
        [[ ${CI:-} != true ]] && note skipped
    fi
}

suite_e2e() {
    local out=$PWD/build/results/$suite status outcome test
    build_plain picket test_programs || return
    if [[ $suite == kafka && -x tests/harness/prepare-kafka ]]; then
        tests/harness/prepare-kafka || return
    fi
    [[ $suite != sealed ]] || tests/harness/prepare-sigma || return
    [[ $suite != sealed ]] || tests/harness/prepare-docker || return
    [[ $suite != agents* ]] || tests/harness/prepare-agents || return
    [[ $suite != 6.12 ]] || tests/harness/prepare-dns || return
    rm -rf "$out"
    mkdir -p "$out"
    touch "$out/results"
    PICKET_SUITE=$suite run_pytest "$out"
    status=$?
    while read -r outcome test; do
        note "$outcome" "$test"
    done <"$out/results"
    check_events "$out" || return
    case $status in
    1) grep -q '^failed' "$out/results" ;;
    5) ((${#selection[@]})) ;; # pytest found no test
    *) return "$status" ;;
    esac
}

suite_quickstart() {
    local out=build/results/quickstart
    build_plain picket && quietly deploy/quickstart && note passed || return
    mkdir -p "$out"
    cp build/demo.jsonl "$out"
    check_events "$out"
}
