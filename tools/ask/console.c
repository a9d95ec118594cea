#include "tools/ask/console.h"

#include "policy/base/complain.h"
#include "supervisor/core/arguments.h"
#include "supervisor/launch/launch.h"
#include "tools/ask/prompt.h"
#include "tools/ask/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>

enum {
    CHUNK_SIZE = 4096,
    MAX_BACKLOG_CHUNKS = 64, /* more than a pseudo-terminal buffers */
    MAX_UNREAD_KEYS = 64 << 10,
    QUIET_MS = 100, /* wait so long before a question, for input that was meant for the run */
    MAX_QUIET_TRIES = 20,
    BACKGROUND_POLL_MS = 200, /* a shell sends no signal when `fg` moves a running job */
};

struct console {
    int keyboard; /* the real terminal, non-blocking */
    int master;
    int signals;
    pid_t leader;
    bool asks;
    bool shares_screen; /* with the rest of a pipeline, which needs newlines translated as usual */
    bool is_raw;
    struct termios modes; /* from before it was raw */
    struct buffer keys;   /* that the run's terminal has not taken yet */
    char last_key;
    struct prompt prompt;
};

static bool is_foreground(const struct console *console)
{
    return tcgetpgrp(console->keyboard) == getpgrp();
}

static void copy_size(const struct console *console)
{
    struct winsize size;
    if (ioctl(console->keyboard, TIOCGWINSZ, &size) == 0)
        (void)ioctl(console->master, TIOCSWINSZ, &size);
}

static void take_terminal(struct console *console)
{
    if (console->is_raw || !is_foreground(console) ||
        tcgetattr(console->keyboard, &console->modes) < 0)
        return;
    struct termios raw = console->modes;
    cfmakeraw(&raw);
    if (console->shares_screen)
        raw.c_oflag = console->modes.c_oflag;
    console->is_raw = tcsetattr(console->keyboard, TCSANOW, &raw) == 0;
    copy_size(console);
}

static void give_terminal_back(struct console *console)
{
    if (console->is_raw && is_foreground(console))
        tcsetattr(console->keyboard, TCSANOW, &console->modes);
    console->is_raw = false;
    console->prompt.is_shown = false;
}

/* False if there was nothing to copy. */
static bool copy_output(struct console *console)
{
    char bytes[CHUNK_SIZE];
    ssize_t count = read(console->master, bytes, sizeof(bytes));
    if (count > 0)
        (void)buffer_write_fd(&(struct buffer){bytes, (size_t)count}, console->prompt.screen);
    return count > 0;
}

static void copy_backlog(struct console *console)
{
    for (int i = 0; i < MAX_BACKLOG_CHUNKS && copy_output(console); i++)
        continue;
}

static void pass_keys_on(struct console *console)
{
    ssize_t count = write(console->master, console->keys.data, console->keys.length);
    buffer_drop_front(&console->keys, count > 0 ? (size_t)count : 0);
}

static void read_keys(struct console *console)
{
    char bytes[CHUNK_SIZE];
    struct prompt *prompt = &console->prompt;
    ssize_t count = read(console->keyboard, bytes, sizeof(bytes));
    bool was_asking = prompt->is_shown;
    for (ssize_t i = 0; i < count; i++) {
        console->last_key = bytes[i];
        bool is_for_run = !prompt->is_shown || bytes[i] == CINTR || bytes[i] == CQUIT;
        if (prompt->is_shown)
            prompt_take_key(prompt, bytes[i]);
        if (is_for_run)
            buffer_add_char(&console->keys, bytes[i]);
    }
    /* Make a full-screen program redraw what the question covered. */
    if (was_asking && !prompt->is_shown && tcgetpgrp(console->master) > 0)
        killpg(tcgetpgrp(console->master), SIGWINCH);
}

/* In a background job, tcdrain raises SIGTTOU, which stops the job until the user runs `fg`. */
static bool wait_for_foreground(struct console *console)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTTOU);
    sigaction(SIGTTOU, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    (void)TEMP_FAILURE_RETRY(tcdrain(console->keyboard));
    sigprocmask(SIG_BLOCK, &stop, NULL);
    take_terminal(console);
    return console->is_raw;
}

static void ask(struct console *console)
{
    if (!console->is_raw && !wait_for_foreground(console)) {
        prompt_answer(&console->prompt, "no");
        return;
    }
    copy_backlog(console);
    struct pollfd keyboard = {console->keyboard, POLLIN};
    for (int i = 0; i < MAX_QUIET_TRIES && poll(&keyboard, 1, QUIET_MS) > 0; i++)
        read_keys(console);
    tcflush(console->keyboard, TCIFLUSH);
    prompt_show(&console->prompt);
}

/* If the user's ^C or ^Z signalled the run, signal the rest of the shell's job too. */
static void share_signal(const struct console *console, int key, int number)
{
    if (console->last_key && (cc_t)console->last_key == console->modes.c_cc[key])
        killpg(0, number);
}

static void follow_leader(struct console *console)
{
    int status;
    if (waitpid(console->leader, &status, WNOHANG | WUNTRACED) <= 0)
        return;
    if (console->prompt.is_shown)
        (void)buffer_write_fd(&(struct buffer){"\r\n", 2}, console->prompt.screen);
    copy_backlog(console);
    give_terminal_back(console);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
        share_signal(console, VINTR, SIGINT);
    if (!WIFSTOPPED(status))
        terminal_exit_like(status);
    share_signal(console, VSUSP, SIGTSTP);
    console->last_key = '\0';
    kill(getpid(), SIGTSTP);
    launch_succumb(SIGTSTP);
    take_terminal(console);
    kill(console->leader, SIGCONT);
}

static void take_signal(struct console *console)
{
    struct signalfd_siginfo info;
    if (read(console->signals, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGCHLD)
        follow_leader(console);
    else if (info.ssi_signo == SIGWINCH)
        copy_size(console);
    else if (info.ssi_signo != SIGCONT && (pid_t)info.ssi_pid != getpid())
        kill(console->leader, (int)info.ssi_signo);
}

static void hang_up(struct console *console)
{
    scope_close(&console->keyboard);
    scope_close(&console->master);
    console->is_raw = console->prompt.is_shown = false;
}

static void poll_once(struct console *console)
{
    struct prompt *prompt = &console->prompt;
    take_terminal(console);
    while (prompt->questions.count && !prompt->is_shown)
        ask(console);

    bool wants_keys =
        prompt->is_shown || (console->is_raw && console->keys.length < MAX_UNREAD_KEYS);
    struct pollfd fds[] = {
        {console->signals, POLLIN},
        {prompt->channel, POLLIN},
        {console->keyboard, wants_keys ? POLLIN : 0},
        {prompt->is_shown ? -1 : console->master, console->keys.length ? POLLIN | POLLOUT : POLLIN},
    };
    (void)poll(fds, COUNT_OF(fds), console->is_raw ? -1 : BACKGROUND_POLL_MS);
    if (fds[3].revents & POLLIN)
        copy_output(console);
    if (fds[3].revents & POLLOUT)
        pass_keys_on(console);
    if (fds[2].revents & ~POLLIN)
        hang_up(console);
    else if (fds[2].revents)
        read_keys(console);
    if (fds[1].revents)
        prompt_receive(prompt);
    if (fds[0].revents)
        take_signal(console);
}

/* Returns the run's side of the new terminal. */
static int open_terminal(struct console *console)
{
    console->prompt.screen = open("/dev/tty", O_WRONLY | O_CLOEXEC);
    console->master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (console->prompt.screen < 0 || console->master < 0 || unlockpt(console->master) < 0)
        return last_error();
    /* A background job would copy the modes of the shell's line editor, so it copies none. */
    if (is_foreground(console) && tcgetattr(console->keyboard, &console->modes) == 0)
        tcsetattr(console->master, TCSANOW, &console->modes);
    copy_size(console);
    console->shares_screen = !terminal_is_controlling(STDOUT_FILENO);
    return errno_of(ioctl(console->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
}

static int fork_run(struct console *console, struct run_options *options)
{
    int pair[2] = {-1, -1};
    AUTO_FD int terminal = open_terminal(console);
    if (terminal < 0)
        return terminal;
    if (console->asks && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return last_error();
    console->prompt.channel = pair[0];
    if (console->asks)
        options->session.channels[options->session.channel_count++] =
            (struct run_channel){pair[1], .answers = true};

    struct launch before;
    pid_t self = getpid();
    sigset_t signals = launch_hold_signals(&before);
    if ((console->signals = signalfd(-1, &signals, SFD_CLOEXEC)) < 0 ||
        (console->leader = fork()) < 0)
        return last_error();
    if (console->leader > 0) {
        /* `terminal` stays open here, so that the master side never sees a hang-up. */
        terminal_close_run_descriptors(options);
        for (;;)
            poll_once(console);
    }

    int *own[] = {&console->keyboard, &console->master, &console->signals, &console->prompt.screen,
                  &console->prompt.channel};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        scope_close(own[i]);
    int error = options->session.name ? terminal_hand_on(self, terminal, options)
                                      : terminal_start_session(self, terminal, options);
    sigaction(SIGCHLD, &before.child_action, NULL);
    sigprocmask(SIG_SETMASK, &before.signal_mask, NULL);
    return error;
}

/* The parent processes cannot mask secrets in their command line, so they show none at all. */
static int fork_run_without_arguments(struct console *console, struct run_options *options)
{
    struct arguments own;
    int error = arguments_find(&own);
    if (error < 0)
        return error;
    AUTO_BUFFER struct buffer saved = {0};
    buffer_append(&saved, own.start, own.size);
    memset(own.start, 0, own.size);
    error = fork_run(console, options);
    memcpy(own.start, buffer_text(&saved), own.size);
    return error;
}

int console_start(struct run_options *options, const char *settings_path, bool uses_settings)
{
    struct console console = {
        .asks = true, .prompt = {.settings_path = settings_path, .uses_settings = uses_settings}};
    int error = launch_reserve_standard_descriptors();
    console.keyboard = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (console.keyboard < 0) {
        complain("warning: --ask has no terminal to ask on, so it asks nothing");
        return 0;
    }
    if (error < 0 || (error = fork_run_without_arguments(&console, options)) < 0)
        complain("--ask cannot give the run a terminal: %s", strerror(-error));
    return error;
}

int console_lend_terminal(struct run_options *options)
{
    bool is_used = false;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        is_used |= terminal_is_controlling(fd);
    if (!is_used)
        return 0;
    int error = launch_reserve_standard_descriptors();
    struct console console = {.keyboard = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    error = error
                ?: console.keyboard < 0 ? last_error()
                                        : fork_run_without_arguments(&console, options);
    if (error < 0)
        complain("cannot give the command a terminal: %s", strerror(-error));
    return error;
}
