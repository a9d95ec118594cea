/* Setting and removing extended attributes, which include access control lists. */
#include "arch/abi.h"
#include "supervisor/fs/attrib.h"
#include "supervisor/fs/handlers.h"

#include <sys/xattr.h>

struct attribute {
    char name[XATTR_NAME_MAX + 1];
    void *value; /* NULL to remove it */
    size_t size;
    int flags;
};

static int act(const struct change *change)
{
    const struct attribute *attribute = change->context;
    char link[FD_PATH_SIZE];
    fd_path(change->entry->object, link);
    if (!attribute->value)
        return errno_of(removexattr(link, attribute->name));
    return errno_of(
        setxattr(link, attribute->name, attribute->value, attribute->size, attribute->flags));
}

static int fetch_name(struct call *call, uint64_t address, struct attribute *attribute)
{
    int length = call_read_string(call, address, attribute->name, sizeof(attribute->name));
    if (length == 0 || length == -ENAMETOOLONG)
        return -ERANGE;
    return length < 0 ? length : 0;
}

/*
 * Whether AT_FDCWD is accepted as a descriptor depends on the kernel and the call, so we try it.
 * The name is in no namespace, so nothing can be set or removed.
 */
static bool kernel_takes_cwd(const struct attribute *attribute)
{
    static const char name[] = "none";
    return errno_of(attribute->value ? fsetxattr(AT_FDCWD, name, "", 0, XATTR_REPLACE)
                                     : fremovexattr(AT_FDCWD, name)) != -EBADF;
}

/* Whether a missing file is reported before a bad name also depends on the kernel and the call. */
static bool kernel_finds_file_first(struct attrib_target target, const struct attribute *attribute)
{
    if (target.is_by_fd)
        return errno_of(attribute->value ? fsetxattr(-1, "", "", 0, 0) : fremovexattr(-1, "")) ==
               -EBADF;
    static const char missing[] = "/proc/0";
    return errno_of(attribute->value ? setxattr(missing, "", "", 0, 0)
                                     : removexattr(missing, "")) == -ENOENT;
}

/* `error` is what was wrong with the attribute, or 0. */
static long apply(struct call *call, struct attrib_target target, struct attribute *attribute,
                  int error)
{
    if (!attrib_has_valid_flags(target))
        return -EINVAL;
    if (error < 0 && !kernel_finds_file_first(target, attribute))
        return error;
    target.late_error = error;
    target.takes_cwd = target.is_by_fd && target.fd == AT_FDCWD && kernel_takes_cwd(attribute);
    return attrib_apply(call, target, (struct change){OP_ATTRIB, .act = act, .context = attribute});
}

/* `args` are the name, value, size and flags. */
static long set(struct call *call, struct attrib_target target, const uint64_t *args)
{
    bool fits = args[2] <= XATTR_SIZE_MAX;
    AUTO_FREE void *value = must(malloc(fits ? args[2] + 1 : 1));
    struct attribute attribute = {.value = value, .size = args[2], .flags = (int)args[3]};
    int error = attribute.flags & ~(XATTR_CREATE | XATTR_REPLACE)
                    ? -EINVAL
                    : fetch_name(call, args[0], &attribute);
    if (error == 0)
        error = fits ? call_read(call, args[1], value, attribute.size) : -E2BIG;
    return apply(call, target, &attribute, error);
}

static long remove_attribute(struct call *call, struct attrib_target target, uint64_t name)
{
    struct attribute attribute = {0};
    return apply(call, target, &attribute, fetch_name(call, name, &attribute));
}

/* The *at forms take an empty or absent path for the descriptor itself, as fsetxattr does. */
static struct attrib_target target_at(struct call *call)
{
    struct attrib_target target = attrib_at(call->args[0], call->args[1], call->args[2]);
    char first = '\0';
    target.is_by_fd = (target.at_flags & AT_EMPTY_PATH) &&
                      (!target.address || call_read(call, target.address, &first, 1) == 0) &&
                      !first;
    return target;
}

long fs_setxattr(struct call *call)
{
    return set(call, attrib_by_path(call->args[0], 0), call->args + 1);
}

long fs_lsetxattr(struct call *call)
{
    return set(call, attrib_by_path(call->args[0], AT_SYMLINK_NOFOLLOW), call->args + 1);
}

long fs_fsetxattr(struct call *call)
{
    return set(call, attrib_by_fd(call->args[0]), call->args + 1);
}

long fs_setxattrat(struct call *call)
{
    struct arch_xattr_args given;
    int error = call_read_struct(call, call->args[4], call->args[5], &given, sizeof(given));
    if (error < 0)
        return error;
    return set(call, target_at(call),
               (uint64_t[]){call->args[3], given.value, given.size, given.flags});
}

long fs_removexattr(struct call *call)
{
    return remove_attribute(call, attrib_by_path(call->args[0], 0), call->args[1]);
}

long fs_lremovexattr(struct call *call)
{
    return remove_attribute(call, attrib_by_path(call->args[0], AT_SYMLINK_NOFOLLOW),
                            call->args[1]);
}

long fs_fremovexattr(struct call *call)
{
    return remove_attribute(call, attrib_by_fd(call->args[0]), call->args[1]);
}

long fs_removexattrat(struct call *call)
{
    return remove_attribute(call, target_at(call), call->args[3]);
}
