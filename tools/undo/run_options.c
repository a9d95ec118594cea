#include "tools/undo/run_options.h"

#include "policy/base/complain.h"
#include "policy/base/quantity.h"
#include "policy/base/scope.h"
#include "tools/cli/folders.h"
#include "tools/undo/diff.h"

static int note_undoable(void *target, const struct option_spec *spec, const char *value)
{
    (void)value;
    struct run_options *options = target;
    options->session.undoable = true;
    options->session.scratch |= spec->detail != 0;
    return 0;
}

static int note_limit(void *target, const struct option_spec *spec, const char *value)
{
    struct run_options *options = target;
    if (quantity_parse_size(value, &options->session.undo_limit) == 0 &&
        options->session.undo_limit > 0)
        return 0;
    complain("%s takes a size above 0, such as 500M or 20G, not \"%s\"", spec->name, value);
    return -EINVAL;
}

static int note_diff(void *target, const struct option_spec *spec, const char *value)
{
    struct run_options *options = target;
    if (!*value || options->session.diff_path) {
        complain("%s takes one file", spec->name);
        return -EINVAL;
    }
    options->session.diff_path = value;
    options->session.write_diff = diff_write;
    return 0;
}

const struct option_spec undo_option_specs[] = {
    {0, "--undoable", NULL, "save what the run changes, for 'stile diff' and 'stile undo'",
     note_undoable},
    {0, "--scratch", NULL, "undo the run as it ends", note_undoable, true},
    {0, "--keep-diff", "FILE", "with --scratch, first write what the run changed", note_diff},
    {0, "--undo-limit", "SIZE", "refuse changes once this much is saved; the default is 4G",
     note_limit},
    {0},
};

int undo_options_finish(struct run_options *options)
{
    if (options->session.undo_limit && !options->session.undoable) {
        complain("--undo-limit needs --undoable or --scratch");
        return -EINVAL;
    }
    if (options->session.diff_path && !options->session.scratch) {
        complain("--keep-diff needs --scratch; after --undoable, use 'stile diff'");
        return -EINVAL;
    }
    options->session.state_folder = folders_state();
    if (options->session.undoable && !options->session.state_folder) {
        complain("there is no place for the undo store; set HOME or XDG_STATE_HOME");
        return -ENOENT;
    }
    return 0;
}
