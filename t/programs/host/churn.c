/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Obeys lines on standard input, and answers each with "done":
 *   churn N   replaces N small blocks
 *   hold N    keeps N blocks of random sizes
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *volatile ring[512];

int main(void)
{
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        long count = strtol(strchr(line, ' '), NULL, 10);
        for (long i = 0; i < count; i++) {
            long slot = random() % 512;
            if (*line == 'c')
                free(ring[slot]);
            ring[slot] = malloc((size_t)(1 + random() % 900));
        }
        puts("done");
        fflush(stdout);
    }
    return 0;
}
