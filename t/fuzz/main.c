/* SPDX-License-Identifier: Apache-2.0 */
/* Stands in for libFuzzer in an ordinary build: runs a target on each file that is named. */
#include "fuzz.h"

#include <sys/stat.h>

int main(int argc, char **argv)
{
    fuzz_all_sinks = true;
    LLVMFuzzerInitialize(&argc, &argv);
    for (int at = 1; at < argc; at++) {
        struct stat status;
        FILE *file = fopen(argv[at], "r");
        INSIST(file && fstat(fileno(file), &status) == 0);
        uint8_t *data = ms_checked(malloc((size_t)status.st_size));
        LLVMFuzzerTestOneInput(data, fread(data, 1, (size_t)status.st_size, file));
        free(data);
        fclose(file);
    }
    return 0;
}
