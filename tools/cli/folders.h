/* The user's home and stile's XDG folders. Each is NULL if the user has no such place. */
#pragma once

const char *folders_home(void);

/* These are the caller's to free, and need not exist. */
char *folders_config(void);
char *folders_state(void);
char *folders_cache(void);
char *folders_user_settings(void);
