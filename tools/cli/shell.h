/* The shell that runs the string of -c. */
#pragma once

/* bash, or else sh. PATH is not searched, since it may lead into the untrusted project. */
char *shell_find(void);
