#include "policy/base/locks.h"

__thread const struct lock_watcher *lock_watcher;
