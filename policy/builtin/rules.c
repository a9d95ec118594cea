#include "policy/builtin/rules.h"

#include <string.h>

#define RULE(name, what, ...) [BUILTIN_##name] = {RULE_IMPLICIT, what, "built-in", __VA_ARGS__}
#define RESERVED "no name may lead there unless the address itself is listed"

const struct rule builtin_rules[BUILTIN_COUNT] = {
    RULE(NO_READ_RULE, "no read rule"),
    RULE(NOT_WRITABLE, "not in allowWrite", .flag = "--allow-write"),
    [BUILTIN_CREDENTIAL_STORE] = {RULE_IMPLICIT, "a credential store", "default profile",
                                  .flag = "--allow-write",
                                  .advice = "a grant on a folder above it does not reach it"},
    RULE(ISOLATED, "hidden by --isolate", .flag = "--allow-read"),
    RULE(SHARED_SYMLINK, "other jobs would follow a symlink there",
         .advice = "make it in a folder there, or in $TMPDIR"),
    RULE(OWN_DESCRIPTOR, "the run's own descriptors"),
    RULE(OWN_PROCESS, "the run's own processes"),
    RULE(AUDIT_LOG, "the audit log"),
    RULE(FOREIGN_SCRATCH, "temporary files that the run did not make", .flag = "--allow-write"),
    RULE(SCRATCH_CAP, "stile's limit of 1048576 entries directly in shared temporary folders",
         .advice = "use a folder there, or $TMPDIR"),
    RULE(DEVICE_WRITE, "devices need a rule of their own", .flag = "--allow-write"),
    RULE(DEVICE_READ, "devices need a rule of their own", .flag = "--allow-read"),
    RULE(DEVICE_CHANGE, "a device can be opened, but not changed"),
    RULE(OUTSIDE_PROCESS_FILE, "processes outside the run"),
    RULE(KERNEL_FILE, "/proc and /sys need a rule of their own", .flag = "--allow-write"),
    RULE(UNLISTABLE_FOLDER, "a folder whose contents cannot be checked",
         .advice = "every folder in it must be readable, and stile's limit is a depth of 512"),
    RULE(PROTECTED_NAME, "protected name", .flag = "--allow-protected",
         .advice = "an editor, shell or agent would act on it later, outside the sandbox"),
    RULE(NAMES_UNSEARCHABLE, "protected name",
         .advice = "the folder cannot be searched for editor, shell and agent files"),
    RULE(
        PROTECTED_ROOT, "protected name",
        .advice =
            "a symlink cannot take the place of the working directory, a folder above it, or home"),
    RULE(GIT_HOOKS, "git hooks",
         .advice = "git would run them later, outside the sandbox; manage hooks outside the run"),
    RULE(GIT_HOOKS_PATH, "git config",
         .advice = "it would install hooks; run the installer once outside (for husky, `npx "
                   "husky`), or have husky skip it with HUSKY=0"),
    RULE(GIT_CONFIG, "git config",
         .advice = "only settings that run no program pass; filesystem.allowGitConfig "
                   "lifts this"),
    RULE(GIT_POINTER, "git directory",
         .advice = "a repository may only lead to a place that the run cannot have prepared to run "
                   "a program"),
    RULE(GIT_STEPS, "git rebase state",
         .advice = "git would act on an exec step, a custom strategy or such an option later, "
                   "outside the sandbox"),
    RULE(GIT_HOOK_SETTINGS, "git config",
         .advice = "settings that define hooks or lead to them cannot be removed; "
                   "filesystem.allowGitConfig lifts this"),
    RULE(GIT_REMOTE_FILE, "git remote file",
         .advice = "it could name a helper program for git to run; use `git remote add`"),
    RULE(GIT_TOO_MANY, "too many git repositories",
         .advice = "stile keeps track of 65536 git directories and worktrees in one run; delete "
                   "some, or start another run"),
    RULE(GIT_INDEX, "git index",
         .advice = "git would later write this path, which is in a .git or outside the worktree"),
    RULE(GIT_OWN_CONFIG, "git config",
         .advice =
             "the config of the repository that the run started in cannot be removed or moved"),
    RULE(GIT_UNKNOWN, "unreadable git repository",
         .advice =
             "stile cannot tell where its hooks are; make the folder and its git config readable"),
    RULE(GIT_HOOK_MANAGER, "commands of a git hook manager", .flag = "--allow-protected",
         .advice = "an installed hook would run them later, outside the sandbox"),
    RULE(GIT_STAGED_FILE, "git control file",
         .advice = "it is checked and put in place when it is closed"),
    RULE(GIT_INPUT_FILE, "git config",
         .advice =
             "a setting would have git read this file later, outside the sandbox, so it must be "
             "one that the run may read, and not in $TMPDIR; filesystem.allowGitConfig lifts this"),
    RULE(GIT_SYMLINK, "symlink in a git directory",
         .advice = "git would write through it later, outside the sandbox"),
    RULE(GUARD_CAP, "a cap of the git guard"),
    RULE(KNOWN_VERSION, "a version that the user has had or approved"),
    RULE(UNKNOWN_VERSION, "a new version of a protected file",
         .advice = "the user can run `stile approve` outside the sandbox to see and admit it; "
                   "then repeat the git command"),
    RULE(CHECKOUT_STOPPED, "a checkout that could not be completed",
         .advice = "run that git command outside the sandbox, or allow what it was refused"),
    RULE(UNDO_UNSAVED, "what it would change cannot be saved for undo"),
    RULE(UNDO_LIMIT, "the run has saved all that it may for undo",
         .advice = "--undo-limit SIZE allows more"),
    RULE(UNDO_JOURNAL_CAP, "the run's journal for undo has reached its cap of 256 MiB",
         .advice = "split the work into several runs"),
    RULE(UNDO_DISK_FULL, "a full disk leaves no room to save it for undo",
         .advice = "free some space, or set XDG_STATE_HOME to put the undo store on another disk"),
    RULE(FOREIGN_IPC, "IPC objects that the run did not make"),
    RULE(OUTSIDE_PROCESS, "processes outside the run"),
    RULE(SOCKET_NOT_LISTED, "not in allowUnixSockets",
         .advice = "list the socket in network.allowUnixSockets"),
    RULE(SESSION_SOCKET, "a session of stile's, which no run can join"),
    RULE(HOST_NOT_LISTED, "not in allowedDomains", .flag = "--allow-domain"),
    RULE(ORDINARY_ADDRESS, "an ordinary address"),
    RULE(LOOPBACK, "a loopback address", .flag = "--allow-domain", .advice = RESERVED),
    RULE(UNSPECIFIED, "an unspecified address", .flag = "--allow-domain", .advice = RESERVED),
    RULE(LINK_LOCAL, "a link-local address", .flag = "--allow-domain", .advice = RESERVED),
    RULE(MULTICAST, "a multicast or broadcast address", .flag = "--allow-domain",
         .advice = RESERVED),
    RULE(METADATA, "a cloud metadata address", .flag = "--allow-domain", .advice = RESERVED),
    RULE(HOST_ADDRESS, "an address of this host", .flag = "--allow-domain", .advice = RESERVED),
    RULE(ADDRESSES_UNKNOWN, "this machine's addresses cannot be listed"),
    RULE(OWN_SERVER, "a server of the run"),
    RULE(OWN_SOCKET, "a socket of the run"),
    RULE(NOT_A_HOST_NAME, "not a host name"),
    RULE(LOOPBACK_ONLY, "servers listen on loopback only",
         .advice = "set network.allowLocalBinding to serve other machines"),
    [BUILTIN_LOCAL_BINDING] = {RULE_IMPLICIT, "allowLocalBinding", "settings"},
    RULE(NAME_SERVER_PORT, "the name servers' port"),
    RULE(PROXY_PORT, "the parent proxy's port"),
    RULE(UNSUPPORTED_SOCKET, "unsupported use of a socket"),
    RULE(PROXY_ITSELF, "the parent proxy itself",
         .advice = "stile goes through it for the allowed hosts"),
    RULE(PROXY_UNUSABLE, "the parent proxy cannot be used"),
    RULE(NO_QUIC, "QUIC hides its server name", .advice = "list the address itself to allow it"),
    RULE(ONLY_STREAMS, "a made-up address carries only TCP",
         .advice = "list the name under noProxy, or look it up again"),
    RULE(ENDED_BY_RELAY, "the relay could not carry it"),
    RULE(NETWORK_CAP, "a limit was reached"),
    RULE(NO_REQUEST_RULE, "no rule on requests"),
    RULE(URL_NOT_READABLE, "not in network.allowRead", .flag = "--allow-url-read"),
    RULE(URL_NOT_WRITABLE, "not in network.allowWrite", .flag = "--allow-url-write"),
    RULE(AMBIGUOUS_PATH, "an ambiguous path",
         .advice = "servers differ in how they read it, so no rule on a path can judge it"),
    RULE(DOWNLOAD_ONLY, "--download-only",
         .advice = "only GET and HEAD pass, and the POSTs that --download-post names"),
    RULE(OWN_RESOLVER, "name lookups go to stile's own resolver",
         .advice = "it answers in that server's place, and only for allowed names"),
    RULE(GIT_CONTENTS_UNKNOWN, "git control file",
         .advice = "git can write it, as contents that run no program pass; for a config file, "
                   "filesystem.allowGitConfig lifts this"),
    RULE(MASKED_FILE, "a masked file"),
    RULE(KEPT_OBJECT, "git object under denyDelete",
         .advice = "it holds history, so it cannot be changed, replaced or linked"),
    RULE(THROWAWAY_MOVED, "a folder above a throwaway place",
         .advice = "move what is in that place by itself, or delete it first"),
    RULE(WORKING_DIRECTORY, "the working directory and the folders above it stay",
         .advice = "start the run in another folder"),
};

enum builtin builtin_from_log(const char *text, const char *source)
{
    for (enum builtin id = BUILTIN_NONE + 1; id < BUILTIN_COUNT; id++) {
        if (!strcmp(builtin_rules[id].text, text) && !strcmp(builtin_rules[id].source, source))
            return id;
    }
    return BUILTIN_NONE;
}
