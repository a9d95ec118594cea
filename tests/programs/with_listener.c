/*
 * with_listener CALL COMMAND...: runs a command under a seccomp listener that lets one call go on.
 * With bind, that is WSL2 with mirrored networking.
 */
#include "tests/programs/listener.h"

#include <stddef.h>

int main(int count, char **words)
{
    if (count < 3 || (strcmp(words[1], "bind") != 0 && strcmp(words[1], "setxattr") != 0))
        errx(2, "usage: with_listener bind|setxattr COMMAND...");
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *words[1] == 'b' ? __NR_bind : __NR_setxattr, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof(code) / sizeof(code[0]), code};
    start_listener(&program, NULL, NULL);
    execvp(words[2], words + 2);
    err(2, "%s", words[2]);
}
