/* Masks in Claude Code's settings. A credential that stile cannot mask is denied instead. */
#include "policy/claude/internal.h"

static int deny_masked(struct policy_builder *builder, const struct policy_mask *mask,
                       const char *why)
{
    builder_warn(builder, "%s: %.80s is denied and not masked: %s", mask->source,
                 mask->variable ?: mask->path, why);
    struct rule_spec spec = {mask->variable ? RULE_DENY_VARIABLE : RULE_SECRET,
                             mask->variable ?: mask->path, mask->source, .literal = true};
    return builder_add_sourced(builder, &spec);
}

int claude_read_mask(struct reading *reading, enum section section, const struct json *entry)
{
    struct policy_builder *builder = reading->builder;
    struct policy_mask mask = {.source = reading_source(reading, entry)};
    if (builder->claude->scope == SCOPE_PROJECT) {
        builder_warn(builder,
                     "%s: this mask has no effect: a project's file can only deny a credential",
                     mask.source);
        return 0;
    }
    bool decodes = json_member(entry, "decode");
    if (!decodes && reading_mask(reading, section, entry) == 0) {
        struct policy_mask *made = &builder->relay.masks[builder->relay.mask_count - 1];
        made->denies_on_fault = true;
        /* Without the key, Claude Code goes on when `extract` matches nothing. */
        if (!json_member(entry, "onExtractNoMatch"))
            made->on_no_match = NO_MATCH_DENY;
        return 0;
    }
    if (section == SECTION_FILE)
        mask.path = json_member(entry, "path")->text;
    else
        mask.variable = json_member(entry, "name")->text;
    return deny_masked(builder, &mask,
                       decodes ? "stile does not implement decode" : policy_builder_error(builder));
}

int claude_check_masks(struct policy_builder *builder)
{
    struct policy_relay *relay = &builder->relay;
    if (relay->terminates_tls || builder->switches.allow_plaintext_inject)
        return 0;
    int error = 0;
    for (size_t i = 0; !error && i < relay->mask_count; i++)
        error = deny_masked(builder, &relay->masks[i], "a mask needs network.tlsTerminate");
    relay->mask_count = 0;
    return error;
}
