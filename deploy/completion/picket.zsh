#compdef picket
# Commands and options are read from picket's --help.

_picket_sessions() {
    compadd "$@" -- last ${${${(f)"$($picket sessions 2>/dev/null)"}[2,-1]}%% *}
}

# _picket_action ARGUMENT: sets REPLY to how _arguments completes what the help calls so.
_picket_action() {
    case $1 in
    ('--profile '* | '--agent '* | '--extends '*) REPLY='(<profiles>)' ;;
    ('--user '*) REPLY=_users ;;
    ('--session '* | *' ID|last') REPLY=_picket_sessions ;;
    (*' DIR') REPLY='_files -/' ;;
    (*' PID') REPLY=_pids ;;
    (*(FILE|PATH|POLICY|BUNDLE)*) REPLY=_files ;;
    (--*'|'*) REPLY="(${${1#* }//|/ })" ;;
    (*) REPLY=' ' ;;
    esac
}

_picket() {
    local picket=${${(Q)words[1]}/#\~\//$HOME/} line command help usage REPLY MATCH MBEGIN MEND
    local -a specs match mbegin mend
    local -A summaries

    for line in ${(f)"$($picket --help 2>/dev/null)"}; do
        [[ $line == (#b)'  '([^ ]##(| [^ ]##))'  '' '#(*) ]] && summaries[$match[1]]=$match[3]
    done
    if (( CURRENT == 2 )); then
        for command in ${(k)summaries}; do
            [[ $command == *' '* ]] && specs+=(${command%% *}) ||
                specs+=("$command:$summaries[$command]")
        done
        specs=(${(u)specs} '--help:List the commands' '--version:Print the version')
        _describe command specs
        return
    fi
    command=$words[2]
    if (( ! $+summaries[$command] )); then
        if (( CURRENT == 3 )); then
            for line in ${(M)${(k)summaries}:#$command *}; do
                specs+=("${line#* }:$summaries[$line]")
            done
            _describe command specs
            return
        fi
        command+=" $words[3]"
        (( $+summaries[$command] )) || return 1
    fi
    repeat ${(w)#command}; do
        shift words
        (( CURRENT-- ))
    done

    help=$($picket ${=command} --help 2>/dev/null)
    # A long option has its meaning on the next line.
    for line in ${(f)${help//$'\n   '/  }}; do
        [[ $line == Usage:* ]] && usage=${line%% [\<\>] *}
        [[ $line == (#b)'  '(--[^ ]##)( [^ ]##|)' '##(*) ]] || continue
        line="[${match[3]//(#m)[][\\]/\\$MATCH}]"
        if [[ -z $match[2] ]]; then
            specs+=("$match[1]$line")
        else
            _picket_action $match[1]$match[2]
            specs+=("$match[1]=$line:${${match[2]# }//:/\\:}:$REPLY")
        fi
    done
    specs+=('--help[Show the options]')
    if [[ $usage == *COMMAND* && $words[2] == -- ]] && (( CURRENT > 2 )); then
        # _arguments overlooks a -- that follows no option.
        shift 2 words
        (( CURRENT -= 2 ))
        _normal -p picket
    elif [[ $usage == *COMMAND* ]]; then
        _arguments -S -A '-*' : $specs '*::command:_normal -p picket'
    else
        _picket_action $usage
        # A bare message would keep Tab from inserting an option.
        _arguments -S : $specs "*:operand:${${REPLY:# }:-()}"
    fi
}

_picket "$@"
