#compdef stile
# Completion of stile for zsh. The commands and options are filled in from the program's tables.

local command=
if ((CURRENT > 2)); then
    command=$words[2]
    shift words
    ((CURRENT--))
fi

case $command in
# @COMMANDS@
esac
