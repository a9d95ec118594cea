/* The build tool that turns the table of system calls into BPF and into its reference page. */
#pragma once

#include "supervisor/filter/table.h"

#include <linux/filter.h>

struct bpf_program {
    struct sock_filter code[BPF_MAXINSNS];
    size_t length;
};

/* Rewrites a program as a shorter one with the same verdicts. */
void generator_compact(struct bpf_program *program);

/* Prints docs/system-calls.md on standard output. */
void generator_print_page(const struct row *rows, size_t count);
