/* The text of `stile diff`, for a scratch run that keeps it. */
#pragma once

#include "supervisor/undo/inventory.h"

/* Writes every change in full, with nothing folded and no colour. Says why if it fails. */
int diff_write(struct inventory *inventory, int fd);
