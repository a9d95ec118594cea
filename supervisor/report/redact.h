/*
 * Keeps masked values out of the audit log. The run has only stand-ins, unless it finds a real
 * value in a place that was not masked. The supervisor must not hold the values, so it keeps
 * digests.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"

/* Zeroed, it hides nothing. */
struct redaction {
    ARRAY(struct fingerprint) prints;
};

void redaction_add(struct redaction *redaction, const char *value, size_t length);
void redaction_free(struct redaction *redaction);

/* Overwrites each value with asterisks, wherever it is in the strings of a finished record. */
void redaction_apply(const struct redaction *redaction, struct buffer *record);
