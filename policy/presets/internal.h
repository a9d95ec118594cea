/* What the files of this folder share. */
#pragma once

#include "policy/base/json.h"
#include "policy/presets/presets.h"
#include "policy/rules/builder.h"

enum {
    PRESET_MAX_NAMES = 20000, /* that one search for manifests looks at */
};

/* What "xdg" stands for in a preset's "with". */
extern const struct preset preset_cache_home;

/* NULL for a preset that has no JSON. */
const struct json *preset_parse(struct arena *arena, const struct preset *preset);
bool preset_list_has(const struct json *list, const char *text);

/* The set with all that comes with its members, but for `barred`. The flag may be NULL. */
uint32_t preset_add_companions(uint32_t set, uint32_t barred, bool *moves_cache_home);

/* The presets that the manifests around a folder call for. `home` and the flag may be NULL. */
uint32_t preset_detect(const char *folder, const char *home, bool *is_cut_short);

/* Makes a preset's "links" and "copies". If one fails, the tool downloads what it lacks. */
void preset_seed(struct policy_builder *builder, const struct json *root, const char *cache);
