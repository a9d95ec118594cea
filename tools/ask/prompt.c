#include "tools/ask/prompt.h"

#include "policy/base/json_writer.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "tools/cli/json_edit.h"
#include "tools/cli/user_file.h"

#include <stdio.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/ttydefaults.h>

enum {
    MAX_TYPED = 16,
    MAX_PROGRAM_SHOWN = 32,
};

/*
 * Undoes what the run may have left to hide or garble the question: an unfinished sequence, printer
 * mode, held-back updates, attributes, another character set, no wrapping, and margins.
 */
static const char reset_screen[] = "\x18\x1b\\\x1b[4i\x1b[?2026l\x1b[0m\x1b(B\x0f\x1b[?7h"
                                   "\x1b"
                                   "7\x1b[r\x1b"
                                   "8";
static const char clear_below[] = "\x1b[J";

static const struct {
    const char *word;
    const char *answer;
    bool is_saved;
    bool needs_host;
    bool needs_folder;
} choices[] = {
    {"yes", "run"},
    {"once", "once", .needs_host = true},
    {"always", "run", true, .needs_host = true},
    {"folder", "folder", .needs_folder = true},
    {"no", "no"},
};

static void forget(struct prompt *prompt, size_t index)
{
    struct prompt_question *question = &prompt->questions.items[index];
    free(question->target);
    free(question->entry);
    free(question->program);
    memmove(question, question + 1, (--prompt->questions.count - index) * sizeof(*question));
    prompt->is_shown &= index > 0;
}

static const char *text_of(const struct json *message, const char *key)
{
    const struct json *member = json_member(message, key);
    return member && member->text ? member->text : "";
}

static char *quoted(const char *text)
{
    AUTO_BUFFER struct buffer word = {0};
    quote_shell_word(&word, text);
    return buffer_take(&word);
}

static void add_question(struct prompt *prompt, const struct json *message, long id)
{
    const char *exe = text_of(message, "exe");
    AUTO_FREE char *name = must(strndup(*exe ? path_last_name(exe) : "?", MAX_PROGRAM_SHOWN));
    struct prompt_question *question = ARRAY_ADD(prompt->questions);
    *question = (struct prompt_question){id, .program = quoted(name),
                                         .offers_folder = json_member(message, "folder"),
                                         .is_in_session = json_member(message, "lasts")};
    if (json_member(message, "path")) {
        question->target = quoted(text_of(message, "path"));
        return;
    }
    const char *host = text_of(message, "host");
    const char *place = *host ? host : text_of(message, "address");
    question->target =
        text_format(strchr(place, ':') ? "[%s]:%s" : "%s:%s", place, text_of(message, "port"));
    question->entry = copy_string(*host ? host : question->target);
}

static void receive_line(struct prompt *prompt, const char *line, size_t length)
{
    AUTO_ARENA struct arena arena = {0};
    struct json_fault fault = {0};
    const struct json *message = NULL;
    int error = json_parse(&arena, line, length, &message, &fault);
    buffer_free(&fault.message);
    if (error < 0)
        return;
    long id = strtol(text_of(message, "id"), NULL, 10);
    if (strcmp(text_of(message, "type"), "question") == 0) {
        add_question(prompt, message, id);
        return;
    }
    if (strcmp(text_of(message, "type"), "error") == 0) {
        AUTO_BUFFER struct buffer note = {0};
        quote_between(&note, "stile: ", text_of(message, "message"), "\r\n");
        (void)buffer_write_fd(&note, prompt->screen);
    }
    for (size_t i = 0; i < prompt->questions.count; i++) {
        if (prompt->questions.items[i].id != id)
            continue;
        if (i == 0 && prompt->is_shown)
            dprintf(prompt->screen, "%s\r\n",
                    prompt->questions.items[0].is_in_session ? "(settled elsewhere)"
                                                             : "(settled by the host program)");
        forget(prompt, i);
        return;
    }
}

void prompt_receive(struct prompt *prompt)
{
    char bytes[4096];
    ssize_t count = read(prompt->channel, bytes, sizeof(bytes));
    if (count <= 0) {
        scope_close(&prompt->channel);
        return;
    }
    buffer_append(&prompt->received, bytes, (size_t)count);
    for (const char *end; (end = strchr(prompt->received.data, '\n'));) {
        size_t length = (size_t)(end - prompt->received.data);
        receive_line(prompt, prompt->received.data, length);
        buffer_drop_front(&prompt->received, length + 1);
    }
}

static void offer_choices(struct prompt *prompt)
{
    buffer_truncate(&prompt->typed, 0);
    const struct prompt_question *question = prompt->questions.items;
    const char *others = question->entry           ? "o once, a always, "
                         : question->offers_folder ? "f for its whole folder, "
                                                   : "";
    dprintf(prompt->screen, "stile: y for this %s, %sn no; then Enter: ",
            question->is_in_session ? "session" : "run", others);
}

void prompt_show(struct prompt *prompt)
{
    const struct prompt_question *question = prompt->questions.items;
    bool is_dumb = strcmp(getenv("TERM") ?: "", "dumb") == 0;
    dprintf(prompt->screen, "%s\r\n%sstile: allow %s to %s? The program is %s.\r\n",
            is_dumb ? "" : reset_screen, is_dumb ? "" : clear_below,
            question->entry ? "a connection" : "writing", question->target, question->program);
    offer_choices(prompt);
    prompt->is_shown = true;
}

void prompt_answer(struct prompt *prompt, const char *answer)
{
    AUTO_BUFFER struct buffer line = {0};
    json_open(&line, NULL, '{');
    json_put_number(&line, "id", prompt->questions.items[0].id);
    json_put_string(&line, "answer", answer);
    buffer_add(&line, "}\n");
    (void)send(prompt->channel, line.data, line.length, MSG_NOSIGNAL);
    forget(prompt, 0);
}

struct saved_entry {
    const char *entry;
    struct json_fault fault;
};

static int add_entry(struct buffer *contents, void *context)
{
    struct saved_entry *saving = context;
    AUTO_BUFFER struct buffer value = {0};
    quote_json(&value, saving->entry);
    return json_edit_apply(contents, (const char *[]){"network", "allowedDomains", NULL},
                           JSON_EDIT_APPEND, value.data, &saving->fault);
}

static void save(struct prompt *prompt)
{
    const char *path = prompt->settings_path;
    struct saved_entry saving = {prompt->questions.items[0].entry};
    int error = path ? user_file_edit(path, add_entry, &saving) : -ENOENT;
    AUTO_BUFFER struct buffer note = {0};
    if (error == 0)
        buffer_format(&note, "saved in %s%s", path,
                      prompt->uses_settings ? "" : ", which only runs without -s or --claude read");
    else
        buffer_format(&note, "allowed for this run, but not saved in %s: %s",
                      path ?: "your settings", saving.fault.message.data ?: strerror(-error));
    buffer_free(&saving.fault.message);
    AUTO_BUFFER struct buffer printable = {0};
    quote_printable(&printable, note.data);
    dprintf(prompt->screen, "stile: %s\r\n", printable.data);
}

/* The run can make the terminal type a reply. That holds an escape, so it matches no choice. */
static void take_line(struct prompt *prompt)
{
    const struct buffer *typed = &prompt->typed;
    dprintf(prompt->screen, "\r\n");
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if ((typed->length != 1 && typed->length != strlen(choices[i].word)) ||
            strncasecmp(typed->data, choices[i].word, typed->length) != 0)
            continue;
        if ((choices[i].needs_host && !prompt->questions.items[0].entry) ||
            (choices[i].needs_folder && !prompt->questions.items[0].offers_folder))
            continue;
        if (choices[i].is_saved)
            save(prompt);
        prompt_answer(prompt, choices[i].answer);
        return;
    }
    offer_choices(prompt);
}

void prompt_take_key(struct prompt *prompt, char key)
{
    struct buffer *typed = &prompt->typed;
    if (key == '\r' || key == '\n') {
        take_line(prompt);
    } else if (key == CINTR || key == CQUIT || key == CEOF) {
        dprintf(prompt->screen, "\r\n");
        prompt_answer(prompt, "no");
    } else if (key == CERASE || key == '\b') {
        if (typed->length)
            dprintf(prompt->screen, "\b \b");
        buffer_truncate(typed, typed->length - (typed->length > 0));
    } else if (typed->length < MAX_TYPED) {
        buffer_add_char(typed, (char)(key >= ' ' && key <= '~' ? key : '?'));
        dprintf(prompt->screen, "%c", typed->data[typed->length - 1]);
    }
}
