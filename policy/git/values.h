/* The tests that keys.c puts to the value or the subsection of a setting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool git_value_is_among(const char *text, size_t length, const char *words);
bool git_value_is_one_of(const char *text, const char *words);
bool git_value_is_address(const char *url);
bool git_value_is_address_start(const char *url);
bool git_value_is_false(const char *value);
bool git_value_are_merge_options(const char *value);
bool git_value_is_module_folder(const char *path);
bool git_value_is_plain_word(const char *text);
bool git_value_is_plain_branch(const char *text);
bool git_value_are_plain_words(const char *text);
bool git_value_are_mail_addresses(const char *text);
bool git_value_is_true(const char *value);
bool git_value_is_common_command(const char *name);
bool git_value_is_known_tool(const char *name);
bool git_value_is_gitflow_naming(const char *name);
bool git_value_is_lfs(const char *name);
bool git_value_any(const char *text);
