/* SPDX-License-Identifier: Apache-2.0 */
/* The input is a file to replay: a CSV or SQLite dump, a snapshot, or a recording, packed or not.
 */
#include "capture/run.h"
#include "fuzz.h"

#include <zstd.h>

#define UNPACKED_RECORDING "\n\bmemscope"

/* No mutation of a packed recording gets past its checksum. */
static char *write_packed(const uint8_t *data, size_t size)
{
    void *packed = ms_alloc(ZSTD_compressBound(size), 1);
    size_t length = ZSTD_compress(packed, ZSTD_compressBound(size), data, size, 1);
    INSIST(!ZSTD_isError(length));
    char *path = fuzz_write("input", packed, length);
    free(packed);
    return path;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    fuzz_load("replay, msmemscope, torch_snapshot");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t magic = strlen(UNPACKED_RECORDING);
    char *path = size >= magic && memcmp(data, UNPACKED_RECORDING, magic) == 0
                     ? write_packed(data, size)
                     : fuzz_write("input", data, size);
    ms_run_replay(fuzz_pipeline(size), (ms_list){(const char *[]){path}, 1});
    free(path);
    return 0;
}
