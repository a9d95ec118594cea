/* `stile session`: lists the live sessions, and ends one. */
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/map.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "supervisor/launch/starter.h"
#include "tools/cli/commands.h"
#include "tools/cli/options.h"
#include "tools/session/connection.h"

enum {
    TIME_SIZE = 32,
};

static const char synopsis[] =
    "Usage: stile session list [--json]\n"
    "       stile session end NAME\n"
    "\n"
    "Lists your sessions, or ends one with all its processes and temporary files.\n"
    "'stile run --session NAME' starts a session, and runs commands in it.\n";

static const char examples[] = "Examples:\n"
                               "  stile run --session day -c 'npm run dev >log 2>&1 &'\n"
                               "  stile session end day\n";

static const struct option_spec specs[] = {
    {0, "--json", NULL, "list them as JSON Lines", options_set_flag},
    {0},
};

static void describe(struct buffer *out, const char *name, const struct connection *session,
                     bool as_json)
{
    char started[TIME_SIZE];
    struct tm parts;
    time_t time = session->terms.started;
    unsigned running = session->greeting.running;
    if (!as_json) {
        (void)strftime(started, sizeof(started), "%F %R", localtime_r(&time, &parts));
        buffer_format(out, "%s  since %s  %u running  ", name, started, running);
        quote_printable(out, session->words[TERMS_PROJECT]);
    } else {
        (void)strftime(started, sizeof(started), "%FT%TZ", gmtime_r(&time, &parts));
        json_open(out, NULL, '{');
        json_put_string(out, "name", name);
        json_put_string(out, "project", session->words[TERMS_PROJECT]);
        json_put_string(out, "started", started);
        json_put_number(out, "pid", session->greeting.supervisor);
        json_put_number(out, "running", running);
        json_put_number_if_set(out, "owner", session->terms.owner);
        if (*session->words[TERMS_AUDIT_PATH])
            json_put_string(out, "audit", session->words[TERMS_AUDIT_PATH]);
        json_close(out, '}');
    }
    buffer_add_char(out, '\n');
}

static void find_names(struct map *names)
{
    AUTO_FREE char *path = session_folder_path();
    AUTO_DIR DIR *folder = path ? opendir(path) : NULL;
    for (const struct dirent *item; folder && (item = readdir(folder));)
        if (text_ends_with(item->d_name, SESSION_LOCK_SUFFIX))
            map_insert(names, item->d_name, strlen(item->d_name) - strlen(SESSION_LOCK_SUFFIX), 0);
}

static int list(bool as_json)
{
    AUTO_MAP struct map names = {0};
    AUTO_BUFFER struct buffer out = {0};
    int status = 0;
    find_names(&names);
    MAP_FOREACH(name, &names) {
        AUTO_PLACE struct place place = PLACE_NONE;
        AUTO_CONNECTION struct connection session = CONNECTION_NONE;
        int error = place_open(name.key, false, &place) ?: connection_open(&place, &session);
        if (error == 0)
            describe(&out, name.key, &session, as_json);
        else if (error == -ECONNREFUSED)
            place_sweep(&place);
        else
            status = RUN_STATUS_FAILED;
    }
    return options_print(&out) < 0 ? RUN_STATUS_FAILED : status;
}

static int end(const char *name)
{
    AUTO_PLACE struct place place = PLACE_NONE;
    AUTO_CONNECTION struct connection session = CONNECTION_NONE;
    int error = place_open(name, false, &place) ?: connection_open(&place, &session);
    if (error == 0)
        connection_end_session(&session);
    if (error == -ECONNREFUSED)
        place_sweep(&place);
    if (error != -ECONNREFUSED && error != -ENOENT)
        return error < 0 ? RUN_STATUS_FAILED : 0;
    /* It may have ended by itself, and a script's clean-up should not fail for that. */
    complain("there is no session %s", name);
    return 0;
}

int command_session(char **words)
{
    if (*words && strcmp(*words, STARTER_OPTION) == 0 && getenv("STILE_SESSION"))
        starter_main();
    bool as_json = false;
    const char *action = *words && **words != '-' ? *words++ : "";
    const struct option_group groups[] = {{"Options", specs, &as_json}, {0}};
    int result = options_parse(&(struct usage){"session", synopsis, examples, groups}, &words);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    if (strcmp(action, "list") == 0 && !*words)
        return list(as_json);
    if (strcmp(action, "end") == 0 && words[0] && !words[1] && !as_json)
        return end(words[0]);
    complain("use 'stile session list [--json]' or 'stile session end NAME'");
    return RUN_STATUS_FAILED;
}
