/*
 * The three processes of a run. The keeper is the one that the user started: it passes signals on,
 * and stops when the command does. Its child, the supervisor, is the command's parent. Both are
 * subreapers and watch each other, so that the tree ends if either is killed.
 */
#pragma once

#include "supervisor/core/command.h"
#include "supervisor/launch/messages.h"

#include <signal.h>

/*
 * What the start of a run passes along. The command gets the signal state that stile started with.
 */
struct launch {
    struct session *session;
    struct command *command;
    sigset_t signal_mask;
    struct sigaction child_action; /* of SIGCHLD */
    int link;                      /* the socket between keeper and supervisor */
    int masking;                   /* in a named session, another: see job_words.h. Else -1 */
    struct messages *messages;
    struct policy_builder *builder; /* that the policy was compiled from */
};

/*
 * Sent to the supervisor, it is a signal that the keeper got. Sent to the keeper, it is the signal
 * that stopped the command, or SIGCONT when the command goes on.
 */
struct launch_message {
    int signal;
    bool is_from_terminal; /* so the whole foreground group has had it */
};

/* Starts the supervisor, waits for it, and returns the status of the run. */
int keeper_run(struct command *command, struct policy_builder *builder);

/* The life of the supervisor's main thread. Returns the status of the run. */
int supervise(const struct launch *launch);

/*
 * Starts the command, confined, under the backend that the options and the host call for, and
 * completes the run's filter modes. If it cannot, says why and returns the status of the run.
 */
int command_start(const struct launch *launch, int ruleset);

/* Says why a program could not be executed, and returns the status for that. */
int launch_explain_exec(const char *name, int error);

/* The next stop, continuation or end of a child, without waiting. Its si_pid may be 0. */
bool launch_next_child_event(siginfo_t *info);

/*
 * Closes this process's copies of the command's descriptors, so that the other end of a pipe
 * notices when the command closes it.
 */
void launch_let_go_of_descriptors(const struct command_options *options);

/*
 * Fills any of descriptors 0 to 2 that is closed, so that no file of stile's lands there. The
 * command still finds it closed.
 */
int launch_reserve_standard_descriptors(void);

/* Blocks every signal but the faults, and returns that set. `launch` keeps what was before. */
sigset_t launch_hold_signals(struct launch *launch);

/* Whether a signal is one by which a user or a service manager asks a program to end. */
bool launch_asks_to_end(int number);

/* Lets a signal that is pending for this process take its default action. */
void launch_succumb(int number);

/* Reads from a signalfd. False if the signal is not one to pass on to the command. */
bool launch_read_signal(int signals, pid_t supervisor, struct launch_message *message);

/* Acts on the supervisor's news, from `link`, that the command has stopped or goes on. */
void launch_follow_stop(int number, int link);
