/* The subcommands. Each takes the words after its name and returns the status to exit with. */
#pragma once

int command_run(char **words);
int command_session(char **words);
int command_allow(char **words);
int command_box(char **words);
int command_explain(char **words);
int command_policy(char **words);
int command_approve(char **words);
int command_why(char **words);
int command_doctor(char **words);
int command_log(char **words);
int command_suggest(char **words);
int command_replay(char **words);
int command_history(char **words);
int command_diff(char **words);
int command_undo(char **words);
int command_cache(char **words);
int command_trust(char **words);
int command_setup(char **words);
int command_hook(char **words);
int command_srt(char **words);

int command_version(void);
