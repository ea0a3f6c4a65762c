# shellcheck shell=bash
# Completion for mutuald and mutualctl. Commands and options come from their own --help.

_mutuald() {
    local program=${COMP_WORDS[0]} current=${COMP_WORDS[COMP_CWORD]} command='' words i
    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        -c | --config | -s | --socket) ((i++)) ;;
        -*) ;;
        *) command=${command:-${COMP_WORDS[i]}} ;;
        esac
    done
    case ${COMP_WORDS[COMP_CWORD - 1]} in
    -c | --config | -s | --input | --*socket | --*-file) return ;; # the shell completes file names
    esac
    if [[ -z $command && $current != -* ]]; then
        words=$("$program" --help | sed -n 's/^  \([a-z]\+\)  *.*/\1/p' | grep -v '^mutual')
    else
        words=$("$program" ${command:+"$command"} --help 2>/dev/null | grep -o -- '--[a-z][a-z-]*' | sort -u)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _mutuald mutuald mutualctl
