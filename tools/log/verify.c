/*
 * The digest alone decides. The records' `run` and `seq` only help to say what was done to a log,
 * since whoever edits it can renumber them.
 */
#include "tools/log/verify.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/report/digests.h"
#include "tools/cli/folders.h"
#include "tools/records/input.h"

#include <fcntl.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>

enum {
    CHUNK_SIZE = 256 << 10,
    HEAD_SIZE = 160, /* enough for the members that stile writes first */
    STATUS_DIFFERS = 1,
};

/* What one pass over a log finds. Lines count from 1, and 0 stands for none. */
struct survey {
    struct sha256 hash;
    int64_t prefix_bytes;                /* how many the kept digest covers */
    char prefix_sha256[SHA256_HEX_SIZE]; /* of those; empty if the log is shorter */
    char sha256[SHA256_HEX_SIZE];

    char head[HEAD_SIZE]; /* of the line being read */
    size_t head_length;
    size_t lines, runs, runs_ended;
    char run[DIGEST_RUN_SIZE]; /* of the last numbered record */
    int64_t seq;
    size_t first_gap, first_step_back, first_unnumbered;

    /* The `start` records that say what their run found in the file. */
    size_t found_changed, found_killed, found_unknown, found_removed;
};

static int set_digest(void *target, const struct option_spec *spec, const char *value)
{
    struct verify_options *options = target;
    size_t length = strspn(value, "0123456789abcdefABCDEF");
    if (length != SHA256_HEX_SIZE - 1 || value[length] || options->digest) {
        complain("%s takes one SHA-256 of 64 hex digits, such as log_sha256 of --result",
                 spec->name);
        return -EINVAL;
    }
    options->digest = value;
    return 0;
}

const struct option_spec verify_specs[] = {
    {0, "--verify", NULL, "exit with 1 unless LOG is what stile wrote there",
     OPTION_FLAG(struct verify_options, is_wanted)},
    {0, "--digest", "HEX", "verify by this SHA-256, not the one that stile kept", set_digest},
    {0},
};

static const char *after(const char *head, const char *key)
{
    const char *found = strstr(head, key);
    return found ? found + strlen(key) : "";
}

static void note_once(size_t *place, size_t line, bool holds)
{
    if (holds && !*place)
        *place = line;
}

static void survey_start(struct survey *survey)
{
    const char *earlier = after(survey->head, ",\"earlier\":\"");
    survey->runs++;
    note_once(&survey->found_changed, survey->lines, text_starts_with(earlier, "changed"));
    note_once(&survey->found_killed, survey->lines, text_starts_with(earlier, "killed"));
    note_once(&survey->found_unknown, survey->lines, text_starts_with(earlier, "unknown"));
    note_once(&survey->found_removed, survey->lines, text_starts_with(earlier, "removed"));
}

static void survey_line(struct survey *survey)
{
    survey->head[survey->head_length] = '\0';
    survey->head_length = 0;
    survey->lines++;
    const char *op = after(survey->head, "\"op\":\"");
    const char *run = after(op, "\"run\":\"");
    int64_t seq = strtoll(after(run, "\"seq\":"), NULL, 10);
    if (text_starts_with(op, "start\""))
        survey_start(survey);
    survey->runs_ended += text_starts_with(op, "exit\"");
    if (seq < 1 || strspn(run, "0123456789abcdef") != DIGEST_RUN_SIZE - 1) {
        note_once(&survey->first_unnumbered, survey->lines, true);
        return;
    }
    int64_t last = memcmp(run, survey->run, DIGEST_RUN_SIZE - 1) == 0 ? survey->seq : 0;
    note_once(&survey->first_gap, survey->lines, seq - 1 > last);
    note_once(&survey->first_step_back, survey->lines, seq <= last);
    memcpy(survey->run, run, DIGEST_RUN_SIZE - 1);
    survey->seq = seq;
}

static void survey_bytes(struct survey *survey, const char *at, size_t length)
{
    sha256_add(&survey->hash, at, length);
    if ((int64_t)survey->hash.length == survey->prefix_bytes)
        sha256_get(&survey->hash, survey->prefix_sha256);
    for (const char *end = at + length; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t count = (size_t)((newline ?: end) - at);
        size_t room = HEAD_SIZE - 1 - survey->head_length;
        count = count < room ? count : room;
        memcpy(survey->head + survey->head_length, at, count);
        survey->head_length += count;
        if (!newline)
            break;
        survey_line(survey);
        at = newline + 1;
    }
}

static int survey_log(const char *log, struct survey *survey)
{
    AUTO_FD int fd = strcmp(log, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                           : open(log, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return last_error();
    AUTO_FREE char *chunk = must(malloc(CHUNK_SIZE));
    sha256_allow_library();
    survey->hash = sha256_start();
    for (;;) {
        int64_t left = survey->prefix_bytes - (int64_t)survey->hash.length;
        size_t wanted = left > 0 && left < CHUNK_SIZE ? (size_t)left : CHUNK_SIZE;
        int count = errno_of(TEMP_FAILURE_RETRY(read(fd, chunk, wanted)));
        if (count <= 0) {
            sha256_get(&survey->hash, survey->sha256);
            return count;
        }
        survey_bytes(survey, chunk, (size_t)count);
    }
}

/* Says what the numbering shows, if anything. */
static bool explain_numbering(const struct survey *survey, struct buffer *why)
{
    if (survey->first_step_back)
        buffer_format(why, "records were reordered or repeated, at line %zu",
                      survey->first_step_back);
    else if (survey->first_unnumbered && survey->seq)
        buffer_format(why, "line %zu was edited or put in", survey->first_unnumbered);
    else if (survey->first_gap)
        buffer_format(why, "records were removed before line %zu", survey->first_gap);
    return why->length;
}

static void explain_difference(const struct survey *survey, const struct log_digest *kept,
                               const char *state_folder, struct buffer *why)
{
    struct log_digest other;
    int64_t extra = (int64_t)survey->hash.length - kept->bytes;
    if (strcmp(survey->prefix_sha256, kept->sha256) == 0)
        buffer_format(why, "%" PRId64 " bytes were added after stile's last record", extra);
    else if (!survey->hash.length)
        buffer_add(why, "it was emptied");
    else if (digests_find(state_folder, survey->sha256, &other))
        buffer_format(why, "it was swapped for the log that stile wrote to %s", other.path);
    else if (explain_numbering(survey, why))
        return;
    else if (!survey->seq)
        buffer_add(why, "it was replaced, or rewritten throughout");
    else if (strcmp(survey->run, kept->run) != 0)
        buffer_format(why,
                      "it was swapped or cut: it ends with run %s, but stile's last run there "
                      "was %s",
                      survey->run, kept->run);
    else if (survey->seq < kept->seq)
        buffer_format(why, "it was cut after record %" PRId64 " of %" PRId64, survey->seq,
                      kept->seq);
    else
        buffer_add(why, "it was edited; its records are still numbered in order");
}

/* What earlier runs left is covered by the digest only as the next run found it. */
static void check_history(const struct survey *survey, bool is_kept, struct buffer *why)
{
    if (survey->found_changed)
        buffer_format(why, "it had been changed before the run at line %zu added to it",
                      survey->found_changed);
    else if (is_kept && survey->found_unknown)
        buffer_format(why, "stile had no digest of what stands before line %zu",
                      survey->found_unknown);
    else if (is_kept && survey->found_killed)
        buffer_format(why, "the run before line %zu was killed, so its last record may be missing",
                      survey->found_killed);
}

static void check_by_given(const struct survey *survey, const char *digest, struct buffer *why)
{
    if (strcasecmp(survey->sha256, digest) == 0) {
        check_history(survey, false, why);
        return;
    }
    AUTO_BUFFER struct buffer sign = {0};
    buffer_format(why, "its SHA-256 is %s, not the one given", survey->sha256);
    if (explain_numbering(survey, &sign))
        buffer_format(why, "; %s", sign.data);
    else if (survey->runs_ended < survey->runs || survey->head_length)
        buffer_add(why, "; it breaks off before a run's end");
}

static void check_by_kept(const struct survey *survey, const struct log_digest *kept, bool is_live,
                          const char *state_folder, struct buffer *why)
{
    bool starts_well = strcmp(survey->prefix_sha256, kept->sha256) == 0;
    int64_t extra = (int64_t)survey->hash.length - kept->bytes;
    if (!starts_well || (extra && kept->has_ended)) {
        explain_difference(survey, kept, state_folder, why);
    } else if (is_live && extra) {
        buffer_add(why, "it grew while it was being checked; try again when its run is idle");
    } else if (!is_live && !kept->has_ended) {
        buffer_format(why,
                      "run %s was killed, or could not write on; the log is as stile wrote it up "
                      "to record %" PRId64 " of that run",
                      kept->run, kept->seq);
        if (extra)
            buffer_format(why, ", and the %" PRId64 " bytes after that cannot be checked", extra);
    } else {
        check_history(survey, true, why);
    }
}

static void explain_no_digest(const struct survey *survey, int error, const char *state_folder,
                              struct buffer *why)
{
    struct log_digest other;
    if (error == -EPROTONOSUPPORT)
        buffer_add(why, "a newer stile kept its digest; use that one");
    else if (error != -ENOENT)
        buffer_format(why, "its kept digest cannot be read: %s",
                      error == -EBADMSG ? "it is damaged" : strerror(-error));
    else if (digests_find(state_folder, survey->sha256, &other))
        buffer_format(why, "stile wrote no log there; it is a copy of the one written to %s",
                      other.path);
    else if (survey->runs && !survey->seq)
        buffer_add(why, "it is from a release of stile that kept no digests");
    else
        buffer_add(why, "stile has no digest of a log at that path, for this user on this machine");
    buffer_add(why, "; if you have its SHA-256, give that with --digest");
}

static void describe_success(const struct survey *survey, bool is_live, struct buffer *out)
{
    buffer_format(out, "verified: %zu records of %zu run%s", survey->lines, survey->runs,
                  survey->runs == 1 ? "" : "s");
    if (survey->seq)
        buffer_format(out, "%s%s", survey->runs == 1 ? ", " : ", the last ", survey->run);
    buffer_format(out, "\nsha256 %s\n", survey->sha256);
    if (is_live)
        buffer_add(out, "note: its last run is still going\n");
    else if (survey->runs_ended < survey->runs || survey->found_killed)
        buffer_add(out, "note: a run in it was killed, or had not ended\n");
    if (survey->found_removed)
        buffer_add(out, "note: it took the place of an earlier log, which was removed\n");
    if (survey->found_unknown)
        buffer_format(out, "note: stile had no digest of what stands before line %zu\n",
                      survey->found_unknown);
}

int verify_log(const char *log, const struct verify_options *options)
{
    AUTO_FREE char *state_folder = folders_state();
    struct log_digest kept = {0};
    bool uses_kept = !options->digest && strcmp(log, "-") != 0;
    AUTO_FD int fd = uses_kept ? digests_open(state_folder, log) : -ENOENT;
    bool is_live = digest_is_claimed(fd);
    int kept_error = fd < 0 ? fd : digest_read(fd, &kept);
    is_live &= !kept.has_ended;

    /* A FIFO could give the genuine bytes to this reader, and others to the next. */
    struct stat file;
    if (kept_error == 0 && stat(log, &file) == 0 && !S_ISREG(file.st_mode)) {
        complain("%s does not verify: it is not a regular file, as stile's log there was", log);
        return STATUS_DIFFERS;
    }
    struct survey survey = {.prefix_bytes = kept.bytes};
    int error = survey_log(log, &survey);
    if (error < 0) {
        complain("cannot read the log %s: %s", log, strerror(-error));
        return error == -ENOENT ? STATUS_DIFFERS : INPUT_STATUS_FAILED;
    }
    AUTO_BUFFER struct buffer text = {0};
    if (options->digest)
        check_by_given(&survey, options->digest, &text);
    else if (kept_error < 0)
        explain_no_digest(&survey, kept_error, state_folder, &text);
    else
        check_by_kept(&survey, &kept, is_live, state_folder, &text);
    if (text.length) {
        complain("%s does not verify: %s", log, text.data);
        return STATUS_DIFFERS;
    }
    describe_success(&survey, is_live, &text);
    return options_print(&text) < 0 ? INPUT_STATUS_FAILED : 0;
}
