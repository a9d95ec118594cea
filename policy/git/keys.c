#include "policy/git/keys.h"

#include "policy/base/text.h"
#include "policy/git/values.h"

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
     "configlocktimeout alternaterefsprefixes createobject fsmonitorhookversion lockfilepid"},
    {"core", NULL, "fsmonitor prefersymlinkrefs", git_value_is_false},
    /* Git's own monitor. Before git 2.36 the value is a command, so no other spelling will do. */
    {"core", NULL, "fsmonitor", .choices = GIT_WORDS("true")},
    {"core", NULL, "protecthfs protectntfs", git_value_is_true},
    {"extensions", NULL,
     "objectformat compatobjectformat worktreeconfig preciousobjects relativeworktrees noop "
     "noop-v1 submodulepathconfig"},
    {"extensions", NULL, "refstorage", .choices = GIT_WORDS("files", "reftable")},
    {"extensions", NULL, "partialclone", git_value_is_address},

    /* Where git expects a remote's name it also takes a URL. */
    {"remote", git_value_is_address, "url pushurl", git_value_is_address},
    {"remote", git_value_is_address,
     "fetch push mirror tagopt prune prunetags promisor partialclonefilter skipdefaultupdate "
     "skipfetchall followremotehead gh-resolved glab-resolved glab-resolved-base "
     "glab-resolved-head advertisedas negotiationinclude negotiationrestrict serveroption"},
    {"remote", NULL, "pushdefault", git_value_is_address},
    {"remotes", NULL, NULL, git_value_are_plain_words},
    {"url", git_value_is_address_start, "insteadof pushinsteadof"},
    {"branch", git_value_any, "remote pushremote", git_value_is_address},
    {"branch", git_value_any,
     "merge rebase description gh-merge-base vscode-merge-base github-pr-owner-number "
     "github-pr-base-branch deletemerged github-pr-remote gk-merge-base gk-merge-target "
     "gk-target-base gk-last-accessed gk-last-modified gk-associated-issues"},
    {"branch", git_value_any, "mergeoptions", git_value_are_merge_options},
    {"branch", NULL, "autosetupmerge autosetuprebase sort"},
    {"submodule", git_value_any, "url", git_value_is_address},
    {"submodule", git_value_any, "gitdir", git_value_is_module_folder},
    {"submodule", git_value_any, "update",
     .choices = GIT_WORDS("checkout", "rebase", "merge", "none")},
    {"submodule", git_value_any, "active branch ignore fetchrecursesubmodules shallow path"},
    {"submodule", NULL,
     "active recurse fetchjobs propagatebranches alternatelocation alternateerrorstrategy"},

    {"user", NULL, "name email useconfigonly"},
    {"author", NULL, "name email"},
    {"committer", NULL, "name email"},
    {"advice"},
    {"color"},
    {"color", git_value_any},
    {"column"},
    {"alias", NULL, NULL, git_value_is_common_command},
    {"alias", git_value_any, "command", git_value_is_common_command},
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
    {"commitgraph", NULL,
     "changedpaths generationversion maxnewfilters readchangedpaths changedpathsversion"},
    {"credential", NULL, "username usehttppath interactive"},
    {"credential", git_value_any, "username usehttppath"},
    {"diff", NULL,
     "algorithm colormoved colormovedws context interhunkcontext indentheuristic mnemonicprefix "
     "noprefix relative renames renamelimit submodule ignoresubmodules wserrorhighlight "
     "autorefreshindex statgraphwidth suppressblankempty wordregex dirstat srcprefix dstprefix "
     "statnamewidth trustexitcode"},
    {"diff", git_value_any, "xfuncname wordregex binary cachetextconv trustexitcode algorithm"},
    {"feature", NULL, "manyfiles experimental"},
    {"fetch", NULL,
     "prune prunetags parallel recursesubmodules writecommitgraph unpacklimit output "
     "negotiationalgorithm showforcedupdates all followremotehead bundlecreationtoken"},
    {"filter", git_value_is_lfs, "clean", .choices = GIT_WORDS("git-lfs clean -- %f")},
    {"filter", git_value_is_lfs, "smudge",
     .choices = GIT_WORDS("git-lfs smudge -- %f", "git-lfs smudge --skip -- %f")},
    {"filter", git_value_is_lfs, "process",
     .choices = GIT_WORDS("git-lfs filter-process", "git-lfs filter-process --skip")},
    {"filter", git_value_is_lfs, "required"},
    {"format", NULL,
     "pretty signoff numbered subjectprefix thread coverletter to cc from signature notes "
     "useautobase attach commitlistformat coverfromdescription encodeemailheaders "
     "filenamemaxlength forceinbodyfrom headers mboxrd noprefix"},
    {"gc", NULL,
     "auto autodetach autopacklimit aggressivedepth aggressivewindow bigpackthreshold cruftpacks "
     "packrefs pruneexpire reflogexpire reflogexpireunreachable worktreepruneexpire "
     "writecommitgraph logexpiry maxcruftsize rerereresolved rerereunresolved"},
    {"gc", git_value_any, "reflogexpire reflogexpireunreachable"},
    {"gpg", NULL, "format"},
    {"grep", NULL,
     "linenumber column patterntype extendedregexp fullname threads fallbacktonoindex"},
    {"gui", NULL,
     "encoding wmstate geometry gcwarning blamehistoryctx commitmsgwidth copyblamethreshold "
     "diffcontext displayuntracked fastcopyblame matchtrackingbranch newbranchtemplate "
     "pruneduringfetch trustmtime"},
    {"http", NULL,
     "postbuffer version lowspeedlimit lowspeedtime maxrequests extraheader keepalivecount "
     "keepaliveidle keepaliveinterval maxretries maxretrytime retryafter minsessions noepsv "
     "useragent"},
    {"http", git_value_any,
     "postbuffer version lowspeedlimit lowspeedtime extraheader maxrequests keepalivecount "
     "keepaliveidle keepaliveinterval maxretries maxretrytime retryafter minsessions noepsv "
     "useragent"},
    {"i18n", NULL, "commitencoding logoutputencoding"},
    {"index", NULL, "version sparse threads skiphash recordendofindexentries recordoffsettable"},
    {"init", NULL, "defaultbranch defaultobjectformat defaultrefformat defaultsubmodulepathconfig"},
    {"lfs", NULL,
     "repositoryformatversion fetchinclude fetchexclude concurrenttransfers locksverify "
     "allowincompletepush activitytimeout dialtimeout tlstimeout keepalive basictransfersonly "
     "tustransfers batch cachecredentials fetchrecentalways fetchrecentrefsdays "
     "fetchrecentremoterefs fetchrecentcommitsdays forceprogress largefilewarning lockignoredfiles "
     "pruneoffsetdays pruneverifyremotealways pruneverifyunreachablealways setlockablereadonly "
     "skipdownloaderrors"},
    {"lfs", NULL, "url pushurl", git_value_is_address},
    {"lfs", git_value_any,
     "access locksverify contenttype activitytimeout maxretries maxretrydelay maxverifies "
     "batchsize enablehrefrewrite"},
    {"remote", git_value_is_address, "lfsurl lfspushurl", git_value_is_address},
    {"log", NULL,
     "abbrevcommit date decorate excludedecoration follow mailmap showroot diffmerges graphcolors "
     "showsignature graphindent initialdecorationset"},
    {"maintenance", NULL, "auto autodetach strategy"},
    {"maintenance", git_value_any, "enabled schedule auto splitfactor batchsize"},
    {"merge", NULL,
     "ff conflictstyle autostash log stat renames renamelimit renormalize directoryrenames "
     "defaulttoupstream verbosity branchdesc suppressdest"},
    {"mergetool", NULL, "keepbackup keeptemporaries guidefault hideresolved prompt writetotemp"},
    {"notes", NULL, "displayref rewriteref rewritemode mergestrategy"},
    {"pack", NULL,
     "threads window windowmemory depth compression deltacachesize packsizelimit usebitmaps "
     "usesparse writereverseindex allowpackreuse deltacachelimit indexversion island islandcore "
     "preferbitmaptips readreverseindex usebitmapboundarytraversal usepathwalk writebitmaps "
     "writebitmaphashcache writebitmaplookuptable"},
    {"pager", NULL, NULL, git_value_is_false},
    {"pretty"},
    {"protocol", NULL, "version"},
    {"pull", NULL, "rebase ff autostash"},
    {"pull", NULL, "twohead octopus", git_strategy_is_builtin},
    {"push", NULL,
     "default autosetupremote followtags recursesubmodules gpgsign negotiate useforceifincludes "
     "usebitmaps"},
    {"rebase", NULL,
     "autosquash autostash updaterefs forkpoint stat abbreviatecommands missingcommitscheck "
     "rebasemerges backend maxlabellength reschedulefailedexec"},
    {"receive", NULL,
     "denynonfastforwards denydeletes denydeletecurrent denycurrentbranch autogc "
     "advertisepushoptions shallowupdate unpacklimit updateserverinfo advertiseatomic hiderefs "
     "keepalive maxinputsize"},
    {"repack", NULL,
     "writebitmaps usedeltabaseoffset packkeptobjects cruftdepth cruftthreads cruftwindow "
     "cruftwindowmemory midxmustcontaincruft midxnewlayerthreshold midxsplitfactor "
     "updateserverinfo usedeltaislands"},
    {"rerere", NULL, "enabled autoupdate"},
    {"revert", NULL, "reference"},
    {"stash", NULL, "showpatch showstat showincludeuntracked index"},
    {"status", NULL,
     "short branch aheadbehind relativepaths renames showstash showuntrackedfiles "
     "submodulesummary renamelimit displaycommentprefix comparebranches"},
    {"tag", NULL, "gpgsign forcesignannotated sort"},
    {"transfer", NULL, "unpacklimit hiderefs advertiseobjectinfo advertisesid"},
    {"uploadpack", NULL,
     "allowfilter allowanysha1inwant allowreachablesha1inwant allowtipsha1inwant allowrefinwant "
     "hiderefs keepalive"},
    {"versionsort", NULL, "suffix"},
    {"worktree", NULL, "guessremote userelativepaths"},
    {"attr", NULL, "tree"},
    {"bitmappseudomerge", git_value_any,
     "decay maxmerges pattern samplerate stablesize stablethreshold threshold"},
    {"clone", NULL, "defaultremotename", git_value_is_plain_word},
    {"completion", NULL, "commands"},
    {"credentialcache", NULL, "ignoresighup", git_value_is_false},
    {"credentialstore", NULL, "locktimeoutms"},
    {"diff", NULL, "tool guitool", git_value_is_known_tool},
    {"difftool", NULL, "guidefault prompt trustexitcode"},
    {"fastimport", NULL, "unpacklimit"},
    {"format", NULL, "suffix", git_value_is_plain_word},
    {"gitweb", NULL, "category description owner url"},
    {"help", NULL, "autocorrect", .choices = GIT_WORDS("0", "false", "show", "never", "prompt")},
    {"help", NULL, "format", .choices = GIT_WORDS("man", "info")},
    {"interactive", NULL, "singlekey"},
    {"lsrefs", NULL, "unborn"},
    {"mailinfo", NULL, "scissors quotedcr"},
    {"mailmap", NULL, "blob"},
    {"merge", NULL, "tool guitool", git_value_is_known_tool},
    {"merge", git_value_any, "name"},
    {"mergetool", git_value_any, "hideresolved trustexitcode hasoutput useautomerge"},
    {"notes", git_value_any, "mergestrategy amend rebase"},
    {"promisor", NULL, "quiet"},
    {"reftable", NULL, "blocksize geometricfactor indexobjects locktimeout restartinterval"},
    {"replay", NULL, "refaction"},
    {"sendemail", NULL,
     "annotate chainreplyto multiedit outlookidfix signedoffbycc smtpbatchsize "
     "smtprelogindelay "
     "suppresscc suppressfrom thread transferencoding xmailer"},
    {"sendemail", NULL, "to cc from", git_value_are_mail_addresses},
    {"showbranch", NULL, "default", git_value_is_plain_branch},
    {"sparse", NULL, "expectfilesoutsideofpatterns"},
    {"splitindex", NULL, "maxpercentchange sharedindexexpire"},
    {"ssh", NULL, "variant"},
    {"tar", NULL, "umask"},
    {"trailer", NULL, "ifexists ifmissing separators where"},
    {"trailer", git_value_any, "ifexists ifmissing key where"},
    {"uploadpackfilter", NULL, "allow"},
    {"uploadpackfilter", git_value_any, "allow maxdepth"},

    /* Checks that may be turned on, but not off. */
    {"credential", NULL, "protectprotocol sanitizeprompt", git_value_is_true},
    {"fetch", NULL, "fsckobjects", git_value_is_true},
    {"receive", NULL, "fsckobjects", git_value_is_true},
    {"transfer", NULL, "fsckobjects", git_value_is_true},
    {"merge", NULL, "verifysignatures", git_value_is_true},
    {"http", NULL, "sslverify", git_value_is_true},
    {"http", git_value_any, "sslverify", git_value_is_true},
    {"protocol", NULL, "allow", .choices = GIT_WORDS("never")},
    {"protocol", git_value_any, "allow", .choices = GIT_WORDS("never")},
    {"transfer", NULL, "credentialsinurl", .choices = GIT_WORDS("die")},

    /* Other programs' settings. Some of them are shell scripts, so the values must be plain. */
    {"gitflow", git_value_is_gitflow_naming, NULL, git_value_is_plain_branch},
    {"gitflow", NULL, "origin version initialized", git_value_is_plain_word},
    {"git-town", NULL, "main-branch", git_value_is_plain_branch},
    {"git-town-branch", git_value_any, "parent branchtype", git_value_is_plain_branch},
    {"github", NULL, "user", git_value_is_plain_word},
    {"gerrit", NULL, "createchangeid"},
    {"gitreview", NULL, "username remote branch", git_value_is_plain_branch},
};

static const char *const input_keys[GIT_INPUT_KEY_COUNT] = {
    "blame.ignorerevsfile", "commit.template",     "core.excludesfile", "diff.orderfile",
    "user.signingkey",      "core.attributesfile", "mailmap.file",      "format.signaturefile",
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
        if (!git_value_is_among(key, (size_t)(first - key), family->section) ||
            !family->subsection != !subsection || (subsection && !family->subsection(subsection)))
            continue;
        if ((!family->names || git_value_is_one_of(last + 1, family->names)) &&
            (!family->value || (value && family->value(value))) &&
            (!family->choices || (value && git_is_listed(value, family->choices))))
            return true;
    }
    return false;
}
