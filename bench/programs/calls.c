/* Makes one kind of call in a tight loop, in several processes, and prints how many went right. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A trapped call that is turned down for its flags, which leaves the round trip alone. */
static bool call_in_vain(long count)
{
    for (long i = 0; i < count; i++) {
        if (unlinkat(AT_FDCWD, "file", -1) == 0 || errno != EINVAL)
            return false;
    }
    return true;
}

/* Making a file is one change, and removing it another. */
static bool change_files(long count)
{
    for (long i = 0; i < count; i += 2) {
        int fd = open("file", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        if (fd < 0 || write(fd, "x", 1) != 1 || close(fd) < 0 || unlinkat(AT_FDCWD, "file", 0) < 0)
            return false;
    }
    return true;
}

static bool work_in_own_folder(bool (*work)(long), long count, long number)
{
    char folder[32];
    snprintf(folder, sizeof(folder), "process%ld", number);
    if ((mkdir(folder, 0755) == 0 || errno == EEXIST) && chdir(folder) == 0 && work(count))
        return true;
    perror("calls");
    return false;
}

int main(int argc, char **argv)
{
    if (argc != 4 || (strcmp(argv[1], "vain") != 0 && strcmp(argv[1], "change") != 0)) {
        fputs("usage: calls vain|change COUNT PROCESSES\n", stderr);
        return 2;
    }
    bool (*work)(long) = strcmp(argv[1], "vain") == 0 ? call_in_vain : change_files;
    long count = strtol(argv[2], NULL, 10);
    long processes = strtol(argv[3], NULL, 10);
    for (long number = 0; number < processes; number++) {
        if (fork() == 0)
            _exit(!work_in_own_folder(work, count, number));
    }
    long done = 0;
    for (int status; wait(&status) > 0;)
        done += status == 0 ? count : 0;
    printf("%ld\n", done);
    return done != count * processes;
}
