/* Facts about x86-64. Include arch/abi.h and not this. */
#pragma once

/* libc defines O_LARGEFILE as 0 on 64-bit machines, but F_GETFL returns the kernel's bit. */
#define ARCH_O_LARGEFILE 0100000
