# shellcheck shell=bash
# Completion for picket, through bash-completion. Commands and options are read from its --help.

# _picket_value ARGUMENT: by what the help calls it.
_picket_value() {
    local choices=
    case $1 in
    '--profile '* | '--agent '* | '--extends '*) choices='<profiles>' ;;
    '--user '*) choices=$(compgen -u) ;;
    '--session '* | *' ID|last')
        choices="last $("$picket" sessions 2>/dev/null | awk 'NR > 1 { print $1 }')"
        ;;
    *' DIR') _filedir -d ;;
    *' PID') _pids ;;
    *FILE* | *PATH* | *POLICY* | *BUNDLE*) _filedir ;;
    --*'|'*) choices=${1#* } ;;
    esac
    [[ -z $choices ]] || mapfile -t COMPREPLY < <(compgen -W "${choices//|/ }" -- "$cur")
}

_picket() {
    local cur prev words cword split picket=${1/#\~\//$HOME/}
    local commands command at usage line option word
    local -A arguments=([--help]='')
    _init_completion -s || return

    commands=$'\n'$("$picket" --help 2>/dev/null | awk -F '  +' '/^  /{ print $2 }')$'\n'
    if ((cword == 1)); then
        mapfile -t COMPREPLY < <(compgen -W "$(cut -d ' ' -f 1 <<<"$commands" | uniq)
            --help --version" -- "$cur")
        return
    fi
    command=${words[1]} at=2
    if [[ $commands == *$'\n'"$command "* ]]; then
        if ((cword == 2)); then
            while read -r word line; do
                [[ $word != "$command" || $line != "$cur"* ]] || COMPREPLY+=("$line")
            done <<<"$commands"
            return
        fi
        command+=" ${words[2]}" at=3
    fi
    [[ $commands == *$'\n'"$command"$'\n'* ]] || return

    # shellcheck disable=SC2086 # a command may be two words
    while IFS= read -r line; do
        [[ $line != Usage:* ]] || usage=${line%% [<>] *}
        [[ ! $line =~ ^\ \ (--[^ ]+)(\ ([^ ]+))? ]] || arguments[${BASH_REMATCH[1]}]=${BASH_REMATCH[3]}
    done < <("$picket" $command --help 2>/dev/null)

    if [[ $usage == *COMMAND* ]]; then
        for (( ; at <= cword; at++)); do
            word=${words[at]}
            if [[ $word == -- ]] && ((at < cword)); then
                _picket_command $((at + 1))
                return
            elif [[ $word != -* ]]; then
                _picket_command "$at"
                return
            fi
            [[ -z ${arguments[$word]-} ]] || ((at++))
        done
    fi

    if [[ $prev == --?* && ${arguments[$prev]-} ]]; then
        _picket_value "$prev ${arguments[$prev]}"
    elif [[ $split == true ]]; then
        return
    elif [[ $cur == -* ]]; then
        for option in "${!arguments[@]}"; do
            [[ $option != "$cur"* ]] || COMPREPLY+=("$option")
        done
    else
        _picket_value "$usage"
    fi
}

# _picket_command INDEX: the watched command starts at that word. Readline counts words otherwise,
# since it splits them at = and : too.
_picket_command() {
    local offset=0 before rest
    printf -v before %s "${words[@]:0:$1}"
    for ((rest = ${#before}; rest > 0 && offset < COMP_CWORD; offset++)); do
        ((rest -= ${#COMP_WORDS[offset]}))
    done
    _command_offset "$offset"
}

complete -F _picket picket
