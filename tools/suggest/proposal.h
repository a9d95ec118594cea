/* Settings that would let a log's refused calls through, and what was left out of them. */
#pragma once

#include "policy/advice/advisor.h"
#include "tools/records/record.h"

enum {
    PROPOSAL_MAX_ENTRIES = 1000, /* in each list */
    PROPOSAL_MAX_PATHS = 10000,  /* that are looked at, since each takes dozens of system calls */
    PROPOSAL_MAX_REMARKS = 40,   /* of each kind that are shown; the rest are counted */
};

enum proposal_list {
    PROPOSE_PRESETS,
    PROPOSE_WRITES,
    PROPOSE_READS,
    PROPOSE_BLANKS,
    PROPOSE_HOSTS,
    PROPOSE_PORTS,
    PROPOSE_SOCKETS,
    PROPOSE_URL_READS,
    PROPOSE_URL_WRITES,
    PROPOSE_LISTS,
};

/* Start with it zeroed. The maps are sets of strings. */
struct proposal {
    size_t paths; /* how many distinct refusals have named a path */
    bool may_lack_reads;
    struct map lists[PROPOSE_LISTS];
    bool keeps_profile; /* the last run had the default profile, which -s would drop */
    char *cwd;          /* of the run being read */
    char *home;         /* likewise, or NULL */
    struct map omissions;
    struct map notes;
    struct map seen;  /* of refusals */
    struct map globs; /* the paths in the lists that are patterns */
    struct advisor advisor;
};

void proposal_free(struct proposal *proposal);

/* Call it with every record of a log, in order. */
void proposal_add(struct proposal *proposal, const struct record *record);
