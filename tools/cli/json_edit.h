/* Adds to a JSON text that may hold comments, and leaves every other byte as it is. */
#pragma once

#include "policy/base/json.h"

enum json_edit_kind {
    JSON_EDIT_SET,    /* the member gets the value */
    JSON_EDIT_APPEND, /* the member is a list, and gets the value as its last item */
};

/*
 * `keys` ends with NULL and leads from the top to a member, which is made if it is missing. `value`
 * is JSON. An empty text counts as "{}". On -EINVAL the text is unchanged, and `fault` says why.
 */
int json_edit_apply(struct buffer *text, const char *const *keys, enum json_edit_kind kind,
                    const char *value, struct json_fault *fault);
