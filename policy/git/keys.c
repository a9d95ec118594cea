#include "policy/git/keys.h"

#include "policy/base/text.h"

/* Whether `length` bytes of text are one of the words in a list that spaces divide. */
static bool is_among(const char *text, size_t length, const char *words)
{
    while (*words) {
        size_t word = strcspn(words, " ");
        if (word == length && memcmp(words, text, length) == 0)
            return true;
        words += word + (words[word] == ' ');
    }
    return false;
}

bool git_is_listed(const char *word, const char *const *list)
{
    while (*list && strcmp(*list, word) != 0)
        list++;
    return *list;
}

static bool is_one_of(const char *text, const char *words)
{
    return is_among(text, strlen(text), words);
}

/*
 * A path, host:path, or a URL that git handles itself. HELPER::ADDRESS and other schemes run
 * git-remote-HELPER, and old versions of git hand a leading dash to ssh as an option.
 */
static bool is_ordinary_url(const char *url)
{
    if (url[0] == '-' || strpbrk(url, "\n\r") || strstr(url, "@-") || strstr(url, "://-") ||
        strstr(url, "[-"))
        return false;
    size_t scheme = strcspn(url, ":/[@");
    if (text_starts_with(url + scheme, "::"))
        return false;
    if (!text_starts_with(url + scheme, "://"))
        return true;
    /* A host name can reach a shell through the ProxyCommand of the user's ssh settings. */
    const char *host = url + scheme + 3;
    if (is_among(url, scheme, "ssh git+ssh ssh+git"))
        return strcspn(host, "`$;|&<>()'\"\\ %") >= strcspn(host, "/");
    return is_among(url, scheme, "https http git file ftp ftps");
}

static bool is_address(const char *url)
{
    size_t host = strcspn(url, ":/");
    bool is_scp_like = url[host] == ':' && !text_starts_with(url + host, "://");
    return is_ordinary_url(url) && (!is_scp_like || strcspn(url, "`$;|&<>()'\"\\ ") >= host);
}

/* The start of a URL, which settles the transport and the host whatever is added to it. */
static bool is_address_start(const char *url)
{
    const char *host = strstr(url, "://");
    if (host)
        return is_address(url) && (strchr(host + 3, '/') || text_starts_with(url, "http"));
    return is_address(url) && (url[0] == '/' || (strchr(url, '@') && strchr(url, ':')));
}

static bool is_false(const char *value)
{
    return !*value || is_one_of(value, "false no off 0");
}

static bool are_merge_options(const char *value)
{
    while (*value) {
        size_t length = strcspn(value, " ");
        if (!is_among(value, length,
                      "--ff --no-ff --ff-only --squash --no-squash --commit --no-commit --edit "
                      "--no-edit --log --no-log --stat --no-stat --signoff --autostash"))
            return false;
        value += length + (value[length] == ' ');
    }
    return true;
}

bool git_strategy_is_builtin(const char *name)
{
    return is_one_of(name, "ort recursive resolve octopus ours subtree");
}

bool git_apply_option_is_harmless(const char *option, size_t length)
{
    size_t prefix = text_starts_with(option, "--no-") ? strlen("--no-") : strlen("--");
    return length > prefix &&
           is_among(option + prefix, length - prefix,
                    "whitespace ignore-space-change ignore-whitespace directory exclude include "
                    "reject");
}

static bool is_lfs(const char *name)
{
    return strcmp(name, "lfs") == 0;
}

static bool any(const char *text)
{
    (void)text;
    return true;
}

static const struct key_family {
    const char *section;
    bool (*subsection)(const char *); /* NULL where the key has none */
    const char *names;                /* NULL for every name */
    bool (*value)(const char *);      /* NULL for every value */
    const char *const *choices;       /* if not NULL, the only values allowed */
} families[] = {
    {"core", NULL,
     "repositoryformatversion filemode bare logallrefupdates symlinks ignorecase precomposeunicode "
     "autocrlf eol safecrlf whitespace quotepath abbrev commentchar commentstring compression "
     "loosecompression sharedrepository sparsecheckout sparsecheckoutcone untrackedcache "
     "splitindex preloadindex trustctime checkstat ignorestat commitgraph multipackindex "
     "bigfilethreshold deltabasecachelimit packedgitlimit packedgitwindowsize fsync fsyncmethod "
     "fsyncobjectfiles warnambiguousrefs longpaths fscache hidedotfiles notesref "
     "usereplacerefs filesreflocktimeout packedrefstimeout checkroundtripencoding maxtreedepth "
     "configlocktimeout"},
    {"core", NULL, "fsmonitor", is_false},
    {"extensions", NULL,
     "objectformat compatobjectformat worktreeconfig preciousobjects relativeworktrees noop"},
    {"extensions", NULL, "refstorage", .choices = GIT_WORDS("files", "reftable")},
    {"extensions", NULL, "partialclone", is_address},

    /* Where git expects a remote's name it also takes a URL. */
    {"remote", is_address, "url pushurl", is_address},
    {"remote", is_address,
     "fetch push mirror tagopt prune prunetags promisor partialclonefilter skipdefaultupdate "
     "skipfetchall followremotehead gh-resolved glab-resolved"},
    {"remote", NULL, "pushdefault", is_address},
    {"url", is_address_start, "insteadof pushinsteadof"},
    {"branch", any, "remote pushremote", is_address},
    {"branch", any,
     "merge rebase description gh-merge-base vscode-merge-base github-pr-owner-number "
     "github-pr-base-branch"},
    {"branch", any, "mergeoptions", are_merge_options},
    {"branch", NULL, "autosetupmerge autosetuprebase sort"},
    {"submodule", any, "url", is_address},
    {"submodule", any, "update", .choices = GIT_WORDS("checkout", "rebase", "merge", "none")},
    {"submodule", any, "active branch ignore fetchrecursesubmodules shallow path"},
    {"submodule", NULL,
     "active recurse fetchjobs propagatebranches alternatelocation alternateerrorstrategy"},

    {"user", NULL, "name email useconfigonly"},
    {"author", NULL, "name email"},
    {"committer", NULL, "name email"},
    {"advice"},
    {"color"},
    {"color", any},
    {"column"},
    {"alias", .choices = GIT_WORDS("add", "branch", "checkout", "cherry-pick", "commit", "diff",
                                   "fetch", "log", "merge", "pull", "push", "rebase", "reset",
                                   "restore", "show", "stash", "status", "switch", "tag")},
    {"add", NULL, "ignoreerrors"},
    {"am", NULL, "keepcr threeway messageid"},
    {"apply", NULL, "whitespace ignorewhitespace"},
    {"blame", NULL,
     "date coloring showemail showroot markignoredlines blankboundary "
     "markunblamablelines"},
    {"checkout", NULL, "defaultremote guess workers thresholdforparallelism"},
    {"clean", NULL, "requireforce"},
    {"clone", NULL, "filtersubmodules rejectshallow"},
    {"commit", NULL, "gpgsign cleanup status verbose"},
    {"commitgraph", NULL, "changedpaths generationversion maxnewfilters readchangedpaths"},
    {"credential", NULL, "username usehttppath"},
    {"credential", any, "username usehttppath"},
    {"diff", NULL,
     "algorithm colormoved colormovedws context interhunkcontext indentheuristic mnemonicprefix "
     "noprefix relative renames renamelimit submodule ignoresubmodules wserrorhighlight "
     "autorefreshindex statgraphwidth suppressblankempty wordregex dirstat srcprefix dstprefix "
     "statnamewidth"},
    {"diff", any, "xfuncname wordregex binary"},
    {"feature", NULL, "manyfiles experimental"},
    {"fetch", NULL,
     "prune prunetags parallel recursesubmodules writecommitgraph fsckobjects unpacklimit output "
     "negotiationalgorithm showforcedupdates all followremotehead"},
    {"filter", is_lfs, "clean", .choices = GIT_WORDS("git-lfs clean -- %f")},
    {"filter", is_lfs, "smudge",
     .choices = GIT_WORDS("git-lfs smudge -- %f", "git-lfs smudge --skip -- %f")},
    {"filter", is_lfs, "process",
     .choices = GIT_WORDS("git-lfs filter-process", "git-lfs filter-process --skip")},
    {"filter", is_lfs, "required"},
    {"format", NULL,
     "pretty signoff numbered subjectprefix thread coverletter to cc from signature notes "
     "useautobase"},
    {"gc", NULL,
     "auto autodetach autopacklimit aggressivedepth aggressivewindow bigpackthreshold cruftpacks "
     "packrefs pruneexpire reflogexpire reflogexpireunreachable worktreepruneexpire "
     "writecommitgraph logexpiry maxcruftsize rerereresolved rerereunresolved"},
    {"gc", any, "reflogexpire reflogexpireunreachable"},
    {"gpg", NULL, "format"},
    {"grep", NULL, "linenumber column patterntype extendedregexp fullname threads"},
    {"gui", NULL, "encoding wmstate geometry"},
    {"http", NULL, "postbuffer version lowspeedlimit lowspeedtime maxrequests extraheader"},
    {"http", any, "postbuffer version lowspeedlimit lowspeedtime extraheader"},
    {"i18n", NULL, "commitencoding logoutputencoding"},
    {"index", NULL, "version sparse threads skiphash recordendofindexentries recordoffsettable"},
    {"init", NULL, "defaultbranch defaultobjectformat defaultrefformat"},
    {"lfs", NULL,
     "repositoryformatversion fetchinclude fetchexclude concurrenttransfers locksverify "
     "allowincompletepush"},
    {"lfs", NULL, "url pushurl", is_address},
    {"lfs", any, "access locksverify"},
    {"log", NULL,
     "abbrevcommit date decorate excludedecoration follow mailmap showroot diffmerges graphcolors "
     "showsignature"},
    {"maintenance", NULL, "auto autodetach strategy"},
    {"maintenance", any, "enabled schedule auto"},
    {"merge", NULL,
     "ff conflictstyle autostash log stat renames renamelimit renormalize directoryrenames "
     "defaulttoupstream verbosity branchdesc suppressdest verifysignatures"},
    {"mergetool", NULL, "keepbackup keeptemporaries"},
    {"notes", NULL, "displayref rewriteref rewritemode mergestrategy"},
    {"pack", NULL,
     "threads window windowmemory depth compression deltacachesize packsizelimit usebitmaps "
     "usesparse writereverseindex"},
    {"pager", NULL, NULL, is_false},
    {"pretty"},
    {"protocol", NULL, "version"},
    {"pull", NULL, "rebase ff autostash"},
    {"pull", NULL, "twohead octopus", git_strategy_is_builtin},
    {"push", NULL,
     "default autosetupremote followtags recursesubmodules gpgsign negotiate useforceifincludes "
     "usebitmaps"},
    {"rebase", NULL,
     "autosquash autostash updaterefs forkpoint stat abbreviatecommands missingcommitscheck "
     "rebasemerges backend maxlabellength"},
    {"receive", NULL,
     "denynonfastforwards denydeletes denydeletecurrent denycurrentbranch fsckobjects autogc "
     "advertisepushoptions shallowupdate unpacklimit updateserverinfo advertiseatomic hiderefs "
     "keepalive maxinputsize"},
    {"repack", NULL, "writebitmaps usedeltabaseoffset packkeptobjects"},
    {"rerere", NULL, "enabled autoupdate"},
    {"revert", NULL, "reference"},
    {"stash", NULL, "showpatch showstat showincludeuntracked index"},
    {"status", NULL,
     "short branch aheadbehind relativepaths renames showstash showuntrackedfiles "
     "submodulesummary renamelimit displaycommentprefix"},
    {"tag", NULL, "gpgsign forcesignannotated sort"},
    {"transfer", NULL, "fsckobjects unpacklimit hiderefs"},
    {"uploadpack", NULL,
     "allowfilter allowanysha1inwant allowreachablesha1inwant allowtipsha1inwant allowrefinwant "
     "hiderefs keepalive"},
    {"versionsort", NULL, "suffix"},
    {"worktree", NULL, "guessremote userelativepaths"},
};

static const char *const input_keys[GIT_INPUT_KEY_COUNT] = {
    "blame.ignorerevsfile", "commit.template", "core.excludesfile",
    "diff.orderfile",       "user.signingkey",
};

int git_input_key_index(const char *key)
{
    for (int i = 0; i < GIT_INPUT_KEY_COUNT; i++)
        if (strcmp(key, input_keys[i]) == 0)
            return i;
    return -1;
}

bool git_key_sets_hooks(const char *key)
{
    return strcmp(key, "core.hookspath") == 0 || text_starts_with(key, "hook.");
}

bool git_key_is_include(const char *key)
{
    return strcmp(key, "include.path") == 0 ||
           (text_starts_with(key, "includeif.") && text_ends_with(key, ".path"));
}

bool git_setting_is_harmless(const char *key, const char *value)
{
    /* "%(prefix)/" stands for wherever git is installed, which we cannot know. */
    if (git_input_key_index(key) >= 0)
        return !value || !strstr(value, "%(prefix)");
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');
    if (!first)
        return false;
    AUTO_FREE char *subsection =
        first == last ? NULL : must(strndup(first + 1, (size_t)(last - first - 1)));
    for (const struct key_family *family = families; family < families + COUNT_OF(families);
         family++) {
        if (!is_among(key, (size_t)(first - key), family->section) ||
            !family->subsection != !subsection || (subsection && !family->subsection(subsection)))
            continue;
        if ((!family->names || is_one_of(last + 1, family->names)) &&
            (!family->value || (value && family->value(value))) &&
            (!family->choices || (value && git_is_listed(value, family->choices))))
            return true;
    }
    return false;
}
