/*
 * Where a rule's path leads at the start, through links that may dangle. Start-up pays for this,
 * so each entry is looked at once, and none on the way to the working directory or below a gap.
 */
#pragma once

#include "policy/rules/builder.h"

struct destination {
    const char *path;     /* lives as long as the builder */
    uint32_t settled;     /* how many of its leading components are folders */
    bool met_fenced_link; /* on the way, there was a link inside the builder's fence */
    bool exists;
};

/* Is told each spelling of the path that still holds a link, and whether that link comes last. */
typedef void links_visitor(const char *path, bool ends_in_link, void *context);

/* Follows an absolute path as the kernel would, for as far as it exists. `visit` may be NULL. */
struct destination links_follow(struct policy_builder *builder, const char *path,
                                links_visitor *visit, void *context);

/* The same for the rest of a path, from where its first part led. */
struct destination links_follow_from(struct policy_builder *builder,
                                     const struct destination *start, const char *path,
                                     links_visitor *visit, void *context);

/* Reads a folder once, so that following a path to a name that it lacks takes no system call. */
void links_list(struct policy_builder *builder, const char *folder);

/* Drops all that has been seen so far. */
void links_forget(struct policy_builder *builder);
