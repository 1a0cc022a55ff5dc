/* SPDX-License-Identifier: Apache-2.0 */
/* The native code beneath committed_pages.py and native_buffer.py. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void commit_arena(int size, int release)
{
    char *arena = mmap(NULL, (size_t)size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(arena, (size_t)size, PROT_READ | PROT_WRITE);
    memset(arena, 1, (size_t)size);
    if (release)
        munmap(arena, (size_t)size);
}

char *encode_text(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    for (size_t at = 0; at < size; at++)
        copy[at] = (char)(text[at] ^ 1);
    return copy;
}
