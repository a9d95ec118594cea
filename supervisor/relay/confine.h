/* The relay's own sandbox. It can use the sockets that it is handed, and make or aim none. */
#pragma once

#include "supervisor/core/host.h"

#include <linux/filter.h>

/* The build generates this from filter/relay_rows.h. */
extern const struct sock_fprog confine_filter;

/* Closes every descriptor but `link`, and gives up all else. Call it with no other thread. */
int confine_relay(const struct host *host, int link);
