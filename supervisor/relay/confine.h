/* The relay's own sandbox. It can use the sockets it is handed, but not make or connect any. */
#pragma once

#include "supervisor/core/host.h"

#include <linux/filter.h>

/* The build generates this from filter/relay_rows.h. */
extern const struct sock_fprog confine_filter;

/* Closes every descriptor but `link`, and gives up all rights. Call it before starting threads. */
int confine_relay(const struct host *host, int link);
