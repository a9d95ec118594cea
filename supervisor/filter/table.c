#include "supervisor/filter/table.h"

#include "supervisor/checkout/checkout.h"
#include "supervisor/core/backend.h"
#include "supervisor/explain/query.h"
#include "supervisor/filter/refused.h"
#include "supervisor/fs/handlers.h"
#include "supervisor/guard/guard.h"
#include "supervisor/limits/limits.h"
#include "supervisor/net/calls/net.h"
#include "supervisor/process/handlers.h"

static long close_range_around_channel(struct call *call)
{
    return call->backend->close_range(call);
}

#define HANDLER(name) name
#include "supervisor/filter/rows.h"

static const struct row *first_rows[ARCH_NUMBER_LIMIT];

static void index_rows(void)
{
    for (size_t i = COUNT_OF(table_rows); i-- > 0;)
        if (table_rows[i].number >= 0)
            first_rows[table_rows[i].number] = &table_rows[i];
}

static bool row_matches(const struct row *row, const uint64_t args[static 6])
{
    for (size_t i = 0; i < ROW_MAX_CONDITIONS; i++) {
        const struct condition *when = &row->when[i];
        uint64_t value = args[when->argument];
        if (when->nonzero ? value == 0 : (value & when->mask) != when->value)
            return false;
    }
    return true;
}

const struct row *table_find(unsigned modes, int number, const uint64_t args[static 6])
{
    static pthread_once_t indexed = PTHREAD_ONCE_INIT;
    pthread_once(&indexed, index_rows);
    if (number < 0 || number >= ARCH_NUMBER_LIMIT || !first_rows[number])
        return NULL;

    const struct row *end = table_rows + COUNT_OF(table_rows);
    for (const struct row *row = first_rows[number]; row < end && row->number == number; row++)
        if (row_applies(row, modes) && row_matches(row, args))
            return row;
    return NULL;
}
