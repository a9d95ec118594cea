/*
 * Hides the listed credential stores. They are found when the profile is added, while the
 * environment is still the user's, and become rules at compilation, when all the grants are known.
 */
#pragma once

#include "policy/match/compiled.h"

struct policy_builder;

/* One path at which a store, or a file that it links to, is hidden. */
struct hidden_place {
    const char *text; /* the store's name in messages */
    const char *path;
    const char *owner; /* a folder on which a grant uncovers this place too; or NULL */
    const char *entry; /* the store or the link, as a path below `owner` */
    bool is_missing;
    bool is_public; /* a file that stays readable in the store `owner` */
};

/* Fills the builder's `hidden_places`. */
void credentials_find(struct policy_builder *builder);

/* Adds the rules for the places that were found, and sets aside grants that must not open them. */
void credentials_add_rules(struct policy_builder *builder);

/* The name of the store that holds a path, or NULL. */
const char *credentials_holding(const struct policy_builder *builder, const char *path);
