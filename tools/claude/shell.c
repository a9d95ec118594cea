#include "tools/claude/shell.h"

#include "policy/base/text.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define WORD_ENDS " \t\n;&|()<>"

struct document {
    struct shell_word end;
    bool strips_tabs;
};

struct shell_reader {
    struct shell_line *line;
    const char *at;
    unsigned depth;
};

/* The commands between one pair of parentheses, or of a whole text. */
struct shell_list {
    ARRAY(struct shell_word) words;
    struct document documents[SHELL_MAX_DOCUMENTS];
    size_t document_count;
    bool skips_name; /* after "function" */
};

struct partial_word {
    struct buffer text;
    struct shell_word word;
};

void shell_line_free(struct shell_line *line)
{
    arena_free(&line->arena);
    free(line->commands.items);
}

static void list_free(struct shell_list *list)
{
    free(list->words.items);
}

static void partial_word_free(struct partial_word *part)
{
    buffer_free(&part->text);
}

static bool skip(struct shell_reader *reader, const char *text)
{
    bool found = text_starts_with(reader->at, text);
    reader->at += found ? strlen(text) : 0;
    return found;
}

static void note_unfixed(struct partial_word *part)
{
    if (!part->word.expansions && !part->word.is_glob)
        part->word.fixed = part->text.length;
}

// NOLINTBEGIN(misc-no-recursion): as deep as SHELL_MAX_DEPTH.

static int read_list(struct shell_reader *reader, bool in_parentheses);
static int read_expansion(struct shell_reader *reader, struct partial_word *part, bool quoted);

static int read_backquotes(struct shell_reader *reader)
{
    AUTO_BUFFER struct buffer inside = {0};
    while (!skip(reader, "`")) {
        if (!*reader->at || text_starts_with(reader->at, "\\\""))
            return -EINVAL;
        reader->at += reader->at[0] == '\\' && reader->at[1] && strchr("$`\\", reader->at[1]);
        buffer_add_char(&inside, *reader->at++);
    }
    return read_list(&(struct shell_reader){reader->line, buffer_text(&inside), reader->depth},
                     false);
}

/* Passes over arithmetic or the inside of ${...}, where quotes follow rules of their own. */
static int read_enclosed(struct shell_reader *reader, char opener, char closer)
{
    CLEANUP(partial_word_free) struct partial_word ignored = {0};
    reader->line->nests = true;
    for (size_t open = 1; open;) {
        char byte = *reader->at;
        if (!byte || strchr("'\"\\\n", byte) || (closer == '}' && strchr("({", byte)))
            return -EINVAL;
        if (byte == '$' || byte == '`') {
            if (read_expansion(reader, &ignored, true) < 0)
                return -EINVAL;
            continue;
        }
        open = open + (byte == opener) - (byte == closer);
        reader->at++;
    }
    return closer == '}' || skip(reader, ")") ? 0 : -EINVAL;
}

static int read_after_dollar(struct shell_reader *reader)
{
    if (skip(reader, "(("))
        return read_enclosed(reader, '(', ')');
    if (skip(reader, "("))
        return read_list(reader, true);
    size_t name = strspn(reader->at + (*reader->at == '{'), NAME_BYTES);
    if (!skip(reader, "{")) {
        reader->at += name ?: 1;
        return 0;
    }
    if (name && reader->at[name] == '}') {
        reader->at += name + 1;
        return 0;
    }
    return strchr(" \t|", *reader->at) ? -EINVAL : read_enclosed(reader, '{', '}');
}

/* Reads from a dollar sign or a backquote. */
static int read_expansion(struct shell_reader *reader, struct partial_word *part, bool quoted)
{
    const char *start = reader->at++;
    char next = *reader->at;
    if (*start == '$' && (next == '[' || text_starts_with(reader->at, "\\\n")))
        return -EINVAL;
    if (*start == '$' && (!next || !strchr(NAME_BYTES "({@*#?$!-", next))) {
        buffer_add_char(&part->text, '$');
        return 0;
    }
    if (++reader->depth > SHELL_MAX_DEPTH)
        return -EINVAL;
    reader->line->nests |= *start == '`';
    int error = *start == '`' ? read_backquotes(reader) : read_after_dollar(reader);
    reader->depth--;
    note_unfixed(part);
    part->word.expansions++;
    part->word.splits |= !quoted;
    buffer_append(&part->text, start, (size_t)(reader->at - start));
    return error;
}

/* Reads up to a double quote, or with a NUL for `end`, the body of a here-document. */
static int read_quoted(struct shell_reader *reader, struct partial_word *part, char end)
{
    while (*reader->at != end) {
        const char *at = reader->at;
        if (!*at)
            return -EINVAL;
        if (*at == '$' || *at == '`') {
            if (read_expansion(reader, part, true) < 0)
                return -EINVAL;
        } else if (!skip(reader, "\\\n")) {
            reader->at += at[0] == '\\' && at[1] && strchr("$`\"\\", at[1]);
            buffer_add_char(&part->text, *reader->at++);
        }
    }
    reader->at += end != '\0';
    return 0;
}

/* The escapes of $'...' are not decoded, so each counts as an expansion. */
static int read_single_quoted(struct shell_reader *reader, struct partial_word *part,
                              bool has_escapes)
{
    while (!skip(reader, "'")) {
        if (has_escapes && skip(reader, "\\")) {
            note_unfixed(part);
            part->word.expansions++;
        }
        if (!*reader->at)
            return -EINVAL;
        buffer_add_char(&part->text, *reader->at++);
    }
    return 0;
}

static void read_plain(struct shell_reader *reader, struct partial_word *part)
{
    char byte = *reader->at++;
    bool has_more = *reader->at && !strchr(WORD_ENDS, *reader->at);
    bool braces = byte == '{' && has_more && *reader->at != '}';
    if (braces || (byte == '~' && !part->text.length && !part->word.is_quoted)) {
        note_unfixed(part);
        part->word.expansions++;
        part->word.splits |= braces;
    } else if (byte == '*' || byte == '?' || (byte == '[' && has_more && *reader->at != '[')) {
        note_unfixed(part);
        part->word.is_glob = true;
    }
    buffer_add_char(&part->text, byte);
}

static int read_piece(struct shell_reader *reader, struct partial_word *part)
{
    if (skip(reader, "\\\n"))
        return 0;
    bool has_escapes = skip(reader, "$'");
    if (has_escapes || skip(reader, "'")) {
        part->word.is_quoted = true;
        return read_single_quoted(reader, part, has_escapes);
    }
    if (skip(reader, "$\"") || skip(reader, "\"")) {
        part->word.is_quoted = true;
        return read_quoted(reader, part, '"');
    }
    if (*reader->at == '$' || *reader->at == '`')
        return read_expansion(reader, part, false);
    if (!skip(reader, "\\")) {
        read_plain(reader, part);
        return 0;
    }
    if (!*reader->at)
        return -EINVAL;
    part->word.is_quoted = true;
    buffer_add_char(&part->text, *reader->at++);
    return 0;
}

static int read_word(struct shell_reader *reader, struct shell_word *word)
{
    CLEANUP(partial_word_free) struct partial_word part = {0};
    if (!*reader->at || strchr(WORD_ENDS, *reader->at) ||
        ++reader->line->word_count > SHELL_MAX_WORDS)
        return -EINVAL;
    while (*reader->at && !strchr(WORD_ENDS, *reader->at)) {
        if (read_piece(reader, &part) < 0)
            return -EINVAL;
    }
    note_unfixed(&part);
    *word = part.word;
    word->text = arena_string(&reader->line->arena, buffer_text(&part.text));
    return 0;
}

static int read_document(struct shell_reader *reader, const struct document *document)
{
    const char *start = reader->at;
    for (const char *row = start; *row;) {
        const char *text = row + (document->strips_tabs ? strspn(row, "\t") : 0);
        size_t length = strcspn(text, "\n");
        const char *next = text + length + (text[length] != '\0');
        if (length == strlen(document->end.text) && !memcmp(text, document->end.text, length)) {
            AUTO_FREE char *body = must(strndup(start, (size_t)(row - start)));
            CLEANUP(partial_word_free) struct partial_word ignored = {0};
            struct shell_reader inside = {reader->line, body, reader->depth};
            reader->at = next;
            return document->end.is_quoted ? 0 : read_quoted(&inside, &ignored, '\0');
        }
        /* Bash would join this line to the next, or end the here-document at this ")". */
        if ((length && text[length - 1] == '\\' && !document->end.is_quoted) ||
            (text_starts_with(text, document->end.text) && reader->depth > 1 &&
             memchr(text, ')', length)))
            break;
        row = next;
    }
    return -EINVAL;
}

/* The length of a ">&1" or "<&0" at the start of a text, which opens no file; or 0. */
static size_t length_of_duplication(const char *text)
{
    if (!text_starts_with(text, ">&") && !text_starts_with(text, "<&"))
        return 0;
    size_t length = 2 + strspn(text + 2, "0123456789");
    return length > 2 && (!text[length] || strchr(" \t\n;&|)", text[length])) ? length : 0;
}

static int read_redirection(struct shell_reader *reader, struct shell_list *list)
{
    struct document document = {0};
    size_t copy = length_of_duplication(reader->at);
    reader->at += copy;
    if (copy)
        return 0;
    reader->line->redirects = true;
    bool is_document = !skip(reader, "<<<") && skip(reader, "<<");
    if (is_document)
        document.strips_tabs = skip(reader, "-");
    else if (!skip(reader, ">|"))
        reader->at += strspn(reader->at, "<>&");
    reader->at += strspn(reader->at, " \t");
    if (!is_document && (skip(reader, "<(") || skip(reader, ">(")))
        return read_list(reader, true);
    if (read_word(reader, &document.end) < 0)
        return -EINVAL;
    if (!is_document)
        return 0;
    /* After a glob, "<<" may be a shift, as in a[1<<2]=x. */
    for (size_t i = 0; i < list->words.count; i++) {
        if (list->words.items[i].is_glob)
            return -EINVAL;
    }
    if (document.end.expansions || list->document_count == SHELL_MAX_DOCUMENTS)
        return -EINVAL;
    list->documents[list->document_count++] = document;
    return 0;
}

static bool is_keyword(const struct shell_word *word)
{
    static const char *const keywords[] = {"if",    "then",  "elif", "else",     "fi", "do", "done",
                                           "while", "until", "esac", "function", "!",  "{",  "}"};
    for (size_t i = 0; !word->is_quoted && i < COUNT_OF(keywords); i++) {
        if (strcmp(word->text, keywords[i]) == 0)
            return true;
    }
    return false;
}

static void end_command(struct shell_reader *reader, struct shell_list *list,
                        enum shell_joint joint)
{
    size_t size = list->words.count * sizeof(struct shell_word);
    if (!size)
        return;
    void *words = memcpy(arena_allocate(&reader->line->arena, size), list->words.items, size);
    *ARRAY_ADD(reader->line->commands) = (struct shell_command){words, list->words.count, joint};
    list->words.count = 0;
}

/* "for x do" and "[[ x ]] then" need no semicolon. */
static bool may_precede_keyword(const struct shell_list *list)
{
    const struct shell_word *words = list->words.items;
    size_t count = list->words.count;
    if (count == 2 && (strcmp(words->text, "for") == 0 || strcmp(words->text, "select") == 0))
        return true;
    return count && strcmp(words[count - 1].text, "]]") == 0;
}

static int add_word(struct shell_reader *reader, struct shell_list *list)
{
    struct shell_word word;
    if (read_word(reader, &word) < 0)
        return -EINVAL;
    /* The parentheses of a case's patterns would be taken for the end of the list. */
    if ((!list->words.count || reader->depth > 1) && !word.is_quoted &&
        strcmp(word.text, "case") == 0)
        return -EINVAL;
    if (is_keyword(&word) && may_precede_keyword(list))
        end_command(reader, list, JOINT_NEXT);
    bool is_descriptor = (*reader->at == '<' || *reader->at == '>') && !word.is_quoted &&
                         !word.text[strspn(word.text, "0123456789")];
    if (list->skips_name) {
        list->skips_name = false;
    } else if (!list->words.count && is_keyword(&word)) {
        list->skips_name = strcmp(word.text, "function") == 0;
        reader->line->nests = true;
    } else if (!is_descriptor) {
        *ARRAY_ADD(list->words) = word;
    }
    return 0;
}

static int end_row(struct shell_reader *reader, struct shell_list *list)
{
    end_command(reader, list, JOINT_NEXT);
    int error = 0;
    for (size_t i = 0; !error && i < list->document_count; i++)
        error = read_document(reader, &list->documents[i]);
    list->document_count = 0;
    return error;
}

static int read_token(struct shell_reader *reader, struct shell_list *list)
{
    if (skip(reader, " ") || skip(reader, "\t") || skip(reader, "\\\n"))
        return 0;
    if (skip(reader, "\n"))
        return end_row(reader, list);
    if (skip(reader, "<(") || skip(reader, ">("))
        return read_list(reader, true);
    if (*reader->at == '<' || *reader->at == '>' || text_starts_with(reader->at, "&>"))
        return read_redirection(reader, list);
    if (*reader->at == '(') {
        end_command(reader, list, JOINT_NEXT);
        if (skip(reader, "(("))
            return read_enclosed(reader, '(', ')');
        reader->at++;
        return read_list(reader, true);
    }
    if (*reader->at == '#') {
        reader->at += strcspn(reader->at, "\n");
    } else if (skip(reader, "&&")) {
        end_command(reader, list, JOINT_AND);
    } else if (skip(reader, "||") || skip(reader, "|&") || skip(reader, "|")) {
        end_command(reader, list, JOINT_OR_PIPE);
    } else if (*reader->at == ';' || *reader->at == '&') {
        reader->line->nests |= *reader->at++ == '&';
        end_command(reader, list, JOINT_NEXT);
    } else {
        return add_word(reader, list);
    }
    return 0;
}

static int read_list(struct shell_reader *reader, bool in_parentheses)
{
    CLEANUP(list_free) struct shell_list list = {0};
    reader->line->nests |= in_parentheses;
    int error = ++reader->depth > SHELL_MAX_DEPTH ? -EINVAL : 0;
    while (!error && *reader->at && *reader->at != ')')
        error = read_token(reader, &list);
    end_command(reader, &list, JOINT_NEXT);
    reader->depth--;
    if (error < 0 || list.document_count || skip(reader, ")") != in_parentheses)
        return -EINVAL;
    /* A "#" right after ")" may be part of a word instead of a comment. */
    return in_parentheses && *reader->at == '#' ? -EINVAL : 0;
}

// NOLINTEND(misc-no-recursion)

int shell_read(const char *text, struct shell_line *line)
{
    return read_list(&(struct shell_reader){line, text}, false);
}
