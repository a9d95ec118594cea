#include "policy/base/quantity.h"

#include "policy/base/scope.h"

#include <strings.h>

#define DIGITS "0123456789"
/* Half the range, so that adding the present time to a duration cannot overflow. */
#define LARGEST (INT64_MAX / 2)
#define MAX_DENOMINATOR 1000000000000LL

struct unit {
    const char *name;
    int64_t factor;
};

#define SIZE_UNIT(letter, shift)                                                          \
    {letter, 1LL << (shift)}, {letter "b", 1LL << (shift)}, {letter "i", 1LL << (shift)}, \
    {                                                                                     \
        letter "ib", 1LL << (shift)                                                       \
    }

static const struct unit no_unit[] = {{"", 1}, {0}};
static const struct unit size_units[] = {
    {"", 1},
    {"b", 1},
    SIZE_UNIT("k", 10),
    SIZE_UNIT("m", 20),
    SIZE_UNIT("g", 30),
    SIZE_UNIT("t", 40),
    {0},
};
static const struct unit time_units[] = {
    {"", 1000000},     {"ms", 1000},      {"s", 1000000},     {"m", 60000000},
    {"min", 60000000}, {"h", 3600000000}, {"d", 86400000000}, {0},
};

/* Does not use strtod, which would also take signs, exponents, hexadecimal and "inf". */
static int parse(const char *text, const struct unit *unit, int64_t *value)
{
    size_t whole = strspn(text, DIGITS);
    const char *fraction = text + whole + (text[whole] == '.');
    size_t places = strspn(fraction, DIGITS);
    const char *name = fraction + places;
    name += name[0] == ' ' && name[1];
    while (unit->name && strcasecmp(name, unit->name) != 0)
        unit++;
    if (whole + places == 0 || !unit->name || (unit->factor == 1 && text[whole] == '.'))
        return -EINVAL;

    unsigned __int128 numerator = 0;
    for (size_t i = 0; i < whole; i++) {
        numerator = numerator * 10 + (text[i] - '0');
        if (numerator * unit->factor > LARGEST)
            return -ERANGE;
    }
    int64_t denominator = 1;
    for (size_t i = 0; i < places && denominator < MAX_DENOMINATOR; i++, denominator *= 10)
        numerator = numerator * 10 + (fraction[i] - '0');
    unsigned __int128 result = (numerator * unit->factor + denominator - 1) / denominator;
    if (result > LARGEST)
        return -ERANGE;
    *value = (int64_t)result;
    return 0;
}

int quantity_parse_count(const char *text, int64_t *count)
{
    return parse(text, no_unit, count);
}

int quantity_parse_size(const char *text, int64_t *bytes)
{
    return parse(text, size_units, bytes);
}

int quantity_parse_duration(const char *text, int64_t *microseconds)
{
    return parse(text, time_units, microseconds);
}
