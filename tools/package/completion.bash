# Completion of stile for bash. The commands and options are filled in from the program's tables.
# shellcheck shell=bash

# Sets the caller's options, fixed (first words), runs, and values (what each option takes).
_stile_describe() {
    case $1 in
    # @COMMANDS@
    esac
}

# Completes $2 from a list of words, or with FILES from the file system.
_stile_offer() {
    if [[ $1 = FILES ]]; then
        compopt -o default 2>/dev/null
    else
        mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2")
    fi
}

# Completes the confined command line, which starts at word $1.
_stile_confined() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[$1]}")
    else
        _stile_offer FILES
    fi
}

_stile() {
    local current=${COMP_WORDS[COMP_CWORD]} command='' options='' fixed='' runs='' word at takes
    local -A values=()
    COMPREPLY=()
    ((COMP_CWORD == 1)) || command=${COMP_WORDS[1]}
    _stile_describe "$command"

    for ((at = 2; at < COMP_CWORD; at++)); do
        word=${COMP_WORDS[at]}
        if [[ $word = -* && ${values[$word]+set} ]]; then
            takes=${values[$word]}
            # bash splits words at = and :, which puts a value in several.
            [[ ${COMP_WORDS[++at]} != = ]] || ((at++))
            while [[ ${COMP_WORDS[at + 1]-} = : ]]; do ((at += 2)); done
            if ((at >= COMP_CWORD)); then
                _stile_offer "$takes" "${current#=}"
                return
            fi
        elif [[ $runs && $word = -- ]]; then
            _stile_confined $((at + 1))
            return
        elif [[ $runs && $word != -* ]]; then
            _stile_confined "$at"
            return
        elif [[ $word != -* ]]; then
            fixed=''
        fi
    done

    if [[ $current = -* ]]; then
        _stile_offer "$options" "$current"
    elif [[ $runs ]]; then
        _stile_confined "$COMP_CWORD"
    else
        _stile_offer "${fixed:-FILES}" "$current"
    fi
}

complete -F _stile stile
