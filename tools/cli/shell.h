/* The shell that runs a line. */
#pragma once

/* bash, or else sh. Fixed places only: PATH may lead into the tree that is not trusted. */
char *shell_find(void);
