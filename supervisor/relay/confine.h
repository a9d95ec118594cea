/* The relay's own sandbox. It can use the sockets that it is handed, and make or aim none. */
#pragma once

#include "supervisor/core/session.h"

/* Closes every descriptor but `link`, and gives up all else. Call it with no other thread. */
int confine_relay(const struct session *session, int link);
