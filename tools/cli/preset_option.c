#include "tools/cli/preset_option.h"

#include "policy/base/complain.h"
#include "policy/presets/presets.h"

int preset_option_take(void *target, const struct option_spec *spec, const char *value)
{
    const struct preset *preset = preset_find(value);
    if (!preset) {
        AUTO_BUFFER struct buffer names = {0};
        for (preset = presets; preset->name; preset++)
            buffer_format(&names, "%s%s", names.length ? ", " : "", preset->name);
        complain("%s takes one of %s; not \"%s\"", spec->name, buffer_text(&names), value);
        return -EINVAL;
    }
    *(uint32_t *)((char *)target + spec->detail) |= preset_bit(preset);
    return 0;
}
