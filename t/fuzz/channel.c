/* SPDX-License-Identifier: Apache-2.0 */
/* The input is a device's task log, cut anywhere, between tasks and readings of its clock. */
#include "../../plugins/sources/driver/join.h"
#include "fuzz.h"

enum { SUBMIT, FEED, BEGIN_ROUND, READ_CLOCK, EXPAND, ACTION_COUNT };

struct move {
    uint8_t action;
    uint8_t flags;
    uint16_t stream;
    uint32_t number; /* of the task, or of bytes to feed */
    uint64_t ticks;
    uint64_t delay;
};

struct tally {
    uint8_t *runs; /* of each task, by its id */
    uint64_t submitted;
};

static void check_run(void *context, const struct task *task, uint64_t start, uint64_t end)
{
    struct tally *tally = context;
    INSIST(task->name && task->id < tally->submitted && start <= end);
    INSIST(task->in_graph || tally->runs[task->id]++ == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const ms_name kernel;
    struct fuzz_input input = {data, size};
    struct move move;
    if (!fuzz_take(&input, &move, sizeof move) || !move.ticks)
        return 0;
    struct tally tally = {ms_alloc(size, 1)};
    struct join *join = join_new(move.action % LOG_FORMAT_COUNT, move.ticks, check_run, &tally);
    for (uint64_t time = move.delay; fuzz_take(&input, &move, sizeof move); time += move.delay) {
        unsigned action = move.action % ACTION_COUNT;
        if (action == SUBMIT) {
            join_submit(join, &(struct task){move.flags & 1 ? &kernel : NULL, time,
                                             tally.submitted++, move.stream, move.number,
                                             .in_graph = move.flags & 2, .wanted = move.flags & 4});
        } else if (action == FEED) {
            struct fuzz_input bytes = fuzz_cut(&input, move.number % 1024);
            join_feed(join, bytes.data, bytes.size);
        } else if (action == BEGIN_ROUND) {
            clock_begin_round(&join->clock, time);
        } else if (action == READ_CLOCK) {
            clock_add_reading(&join->clock, time, move.ticks, move.flags & 1);
        } else {
            join->decoder.expanded = move.flags & 1;
        }
    }
    INSIST(join_free(join) <= tally.submitted);
    free(tally.runs);
    return 0;
}
