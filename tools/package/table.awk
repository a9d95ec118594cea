# Reads what `stile --help-as-data` printed, and then copies a template, filling in @VERSION@,
# @DATE@ and @COMMANDS@. For the last, the script that follows this one defines print_commands.
#
# The rows come from the tables in the C source, with tabs between their fields:
#   version  the number
#   date     of the release; package.mk adds this row
#   preset   a name that --preset takes
#   command  its name and summary; the lines up to the next such row belong to it
#   heading  the title of a group of options
#   option   its letter, name, value and help, any of which may be empty
# A line without a tab is from the text that a command shows before and after its options.
BEGIN { FS = "\t" }

NR == FNR {
    if (NF < 2)
        add_text($0)
    else if ($1 == "version" || $1 == "date")
        fact[$1] = $2
    else if ($1 == "preset")
        presets = add_word(presets, $2)
    else if ($1 == "command")
        summary[current = commands[++command_count] = $2] = $3
    else
        add_row($0)
    next
}

/@COMMANDS@/ { print_commands(); next }

{
    gsub(/@VERSION@/, fact["version"])
    gsub(/@DATE@/, fact["date"])
    print
}

function add_word(list, word) {
    return list (list ? " " : "") word
}

function add_row(row) {
    rows[current, ++row_count[current]] = row
}

# Stores a line of text as a row of the kind "usage", "heading", "example" or "text".
function add_text(line) {
    in_usage = sub(/^Usage: /, "", line) || (in_usage && sub(/^ +/, "", line))
    if (in_usage)
        add_usage(line)
    else if (line == "Examples:")
        add_row("heading\tExamples")
    else
        add_row((sub(/^  /, "", line) ? "example" : "text") "\t" line)
}

# A form of the command line also tells which fixed words come first, as in "explain read|write".
function add_usage(line,    part, first, fixed, count, i) {
    add_row("usage\t" line)
    if (line ~ / COMMAND /)
        runs_a_command[current] = 1
    split(line, part, " ")
    for (first = 3; part[first] ~ /^\[/; first++)
        continue
    count = split(part[first], fixed, "|")
    for (i = 1; i <= count; i++)
        if (fixed[i] ~ /^[a-z]+$/)
            words[current] = add_word(words[current], fixed[i])
}

# Sets text, or letter, name, value and help, from a row of a command. Returns the row's kind.
function load(command, number,    field) {
    split(rows[command, number], field, "\t")
    text = field[2]
    letter = field[2] == "" ? "" : "-" field[2]
    name = field[3]
    value = field[4]
    help = field[5]
    return field[1]
}

# What the loaded option's value can be: "FILES", a list of words, or "" for anything.
function choices() {
    if (name == "--preset")
        return presets
    if (name == "--backend")
        return "auto notify ptrace"
    return value ~ /FILE|PATH|DIR|LOG/ ? "FILES" : ""
}

# gsub's treatment of backslashes differs between awks.
function replace(string, old, new,    at, result) {
    while ((at = index(string, old)) > 0) {
        result = result substr(string, 1, at - 1) new
        string = substr(string, at + length(old))
    }
    return result string
}
