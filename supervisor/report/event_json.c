#include "supervisor/report/event_json.h"

#include "policy/base/json_writer.h"
#include "policy/base/text.h"

const char *event_op_name(enum op op)
{
    static const char *const names[] = {
        [OP_WRITE] = "write",       [OP_MKDIR] = "mkdir",     [OP_DELETE] = "delete",
        [OP_RENAME] = "rename",     [OP_LINK] = "link",       [OP_SYMLINK] = "symlink",
        [OP_MKNOD] = "mknod",       [OP_ATTRIB] = "attrib",   [OP_READ] = "read",
        [OP_RESOLVE] = "resolve",   [OP_CONNECT] = "connect", [OP_BIND] = "bind",
        [OP_SIGNAL] = "signal",     [OP_CALL] = "call",       [OP_REQUEST] = "request",
        [OP_TRANSFER] = "transfer", [OP_EXEC] = "exec",       [OP_FORK] = "fork",
        [OP_CONTENT] = "content",
    };
    return names[op];
}

void event_add_error(struct buffer *record, int error)
{
    if (error < 0) {
        json_put_number(record, "errno", -error);
        json_put_string_if_set(record, "error", strerrorname_np(-error));
    }
}

void event_add_fields(struct buffer *record, const struct actor *actor, const struct event *event)
{
    json_put_number_if_set(record, "pid", actor->pid);
    json_put_string_if_set(record, "exe", actor->exe);
    json_put_string_if_set(record, "path", event->path);
    json_put_string_if_set(record, "to", event->to);
    json_put_string_if_set(record, "method", event->method);
    json_put_string_if_set(record, "host", event->host);
    json_put_string_if_set(record, "address", event->address);
    json_put_number_if_set(record, "port", event->port);
    json_put_string_if_set(record, "url_path", event->url_path);
    json_put_string_if_set(record, "server_name", event->server_name);
    json_put_number_if_set(record, "target", event->target);
    json_put_string_if_set(record, "call", event->call);
    if (event->verdict.rule) {
        json_put_string(record, "verdict", event->verdict.allow ? "allow" : "deny");
        json_put_string_if_set(record, "rule", event->verdict.rule->text);
        json_put_string_if_set(record, "source", event->verdict.rule->source);
    }
    json_put_string_if_set(record, "detail", event->detail);
    json_put_flag_if_set(record, "created", event->created);
    json_put_flag_if_set(record, "flagged", event->flagged);
    json_put_flag_if_set(record, "routine", event->routine);
    event_add_error(record, event->error);
}

static const char *type_name(mode_t type)
{
    if (S_ISREG(type) || S_ISDIR(type))
        return S_ISREG(type) ? "file" : "folder";
    return S_ISLNK(type) ? "symlink" : "special";
}

static void add_facts(struct buffer *record, const struct event *event)
{
    const struct event_facts *facts = &event->facts;
    json_put_string_if_set(record, "type", facts->type ? type_name(facts->type) : NULL);
    json_put_string_if_set(record, "goal", event->goal);
    json_put_flag_if_set(record, "private", event->is_private);
    json_put_flag_if_set(record, "unlinked", facts->is_unlinked);
    json_put_flag_if_set(record, "replaces", facts->replaces && !facts->exchanges);
    json_put_flag_if_set(record, "same", facts->is_same);
    json_put_flag_if_set(record, "exchange", facts->exchanges);
    json_put_flag_if_set(record, "to_folder", facts->exchanges && facts->to_is_folder);
    if (!event->verdict.allow && event->to)
        json_put_string_if_set(record, "subject", event->subject);
    json_put_string_if_set(record, "hidden", facts->hidden_by ? facts->hidden_by->text : NULL);
}

static void add_process(struct buffer *record, const struct event_process *process)
{
    json_put_number_if_set(record, "ppid", process->parent);
    json_put_flag_if_set(record, "new", process->is_new);
    if (process->argv) {
        json_open(record, "argv", '[');
        for (char *const *word = process->argv; *word; word++)
            json_put_string(record, NULL, *word);
        json_close(record, ']');
    }
    json_put_flag_if_set(record, "argv_cut", process->is_argv_cut);
    json_put_string_if_set(record, "cwd", process->cwd);
}

void event_add_record(struct buffer *record, const struct actor *actor, const struct event *event)
{
    event_add_fields(record, actor, event);
    add_facts(record, event);
    add_process(record, &event->process);
    if (event->has_mode) {
        AUTO_FREE char *mode = text_format("%04o", event->mode & ALLPERMS);
        json_put_string(record, "mode", mode);
    }
    json_put_string_if_set(record, "points_to", event->points_to);
    if (event->op == OP_TRANSFER) {
        json_put_number(record, "sent", event->sent);
        json_put_number(record, "received", event->received);
    }
    if (event->op == OP_CONTENT && event->size >= 0)
        json_put_number(record, "size", event->size);
    json_put_string_if_set(record, "sha256", event->sha256);
}
