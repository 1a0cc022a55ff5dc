/* SPDX-License-Identifier: Apache-2.0 */
/* The findings on resident memory: its table, and the growth of each part. */
#include "leak.h"

#include <jansson.h>
#include <stdlib.h>

#define FIGURE(figure) (1U << (figure))
#define TRACED_PARTS (FIGURE(PART_BLOCKS) | FIGURE(PART_MAPPINGS))
#define MIN_IDLE_GROWTH (64 << 20) /* of memory that malloc keeps after a single burst */
#define MIN_IDLE_PART 4            /* and of the resident set */
#define MIN_LISTED_PART 100        /* of the total: the sentence sums up smaller parts */
#define SETTLING_FACTOR 2          /* times the working set: below it, holes often level off */

static const char *const part_names[PART_COUNT] = {
    [PART_BLOCKS] = "live blocks",
    [PART_MAPPINGS] = "anonymous mappings",
    [PART_MALLOC_FREE] = "freed but kept by malloc",
    [PART_PYTHON_FREE] = "freed but kept by Python",
    [PART_INHERITED] = "shared with its parent",
    [PART_COPIED] = "copied after the fork",
    [PART_SHARED] = "shared memory",
    [PART_FILES] = "mapped files",
    [PART_CODE] = "code",
    [PART_PROFILER] = "memscope's buffers",
    [PART_UNEXPLAINED] = "unexplained",
};

static const struct cause {
    const char *name;
    uint32_t added, subtracted;
    /* Headers, holes and sampling error grow with the blocks, so it must outgrow this share. */
    double share_of_blocks;
    double share_of_total; /* allocators always keep some, so it must reach this share too */
    bool unbounded;        /* it can reach the memory limit */
    const char *subject;
    const char *remedy;
} causes[] = {
    {"allocator_free", FIGURE(PART_MALLOC_FREE), 0, 2, 0.1, true, "Freed memory that malloc keeps",
     "The program has freed it, so change the allocator: call malloc_trim(0) after large requests, "
     "or set "
     "MALLOC_MMAP_THRESHOLD_=65536, and with many threads MALLOC_ARENA_MAX=2."},
    {"allocator_free", FIGURE(PART_PYTHON_FREE), 0, 2, 0.1, true,
     "Freed memory that Python keeps for small objects",
     "A few surviving objects hold each arena: do the work in smaller pieces or in a child "
     "process."},
    {"copy_on_write", FIGURE(PART_COPIED), 0, 0, 0, false, "Memory that was copied after the fork",
     "Even reading a Python object writes its reference count: keep large data in NumPy arrays, "
     "Arrow tables or tensors instead of lists and dicts, and call gc.freeze() before the fork."},
    {"shared_memory", FIGURE(PART_SHARED), 0, 0, 0, true, "Shared memory",
     "Close and unlink each segment after its use, and copy what you keep from a worker's batch."},
    {"mapped_file", FIGURE(PART_FILES), 0, 0, 0, false, "Memory of mapped files",
     "The kernel drops these pages when memory is short, so they seldom cause a failure. Unmap "
     "each file after its use to lower the figure."},
    {"first_touch", TRACED_PARTS, FIGURE(FIGURE_TRACED), 0.5, 0, false,
     "The touched part of large blocks that were allocated earlier",
     "This growth stops at the full size of those blocks, which the peak lists."},
    {"unexplained", FIGURE(PART_UNEXPLAINED), 0, 0.25, 0, true,
     "Resident memory (RSS) that no traced block explains",
     "Look for raw system calls, threads that never end, a driver, or what an allocator other "
     "than glibc's keeps."},
};

static bool is_kept_by_malloc(const struct cause *cause)
{
    return cause->added == FIGURE(PART_MALLOC_FREE);
}

void leak_on_resident(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct leak *leak = state;
    resident_note(&process_state(leak, event->process)->resident, event,
                  (uint32_t)leak->warmup_steps);
}

static void report_growth(struct leak *leak, const ms_process *process, const struct cause *cause,
                          struct resident_growth growth)
{
    char *message = ms_format("%s grew by %s", cause->subject, BYTES(growth.bytes));
    if (growth.steady)
        ms_append(&message, ", ", "%s a second", BYTES((uint64_t)growth.rate));
    else
        ms_append(&message, ", ", "and has not been used again");
    uint64_t working_set = resident_working_set(&process_state(leak, process)->resident);
    bool may_settle =
        is_kept_by_malloc(cause) && growth.steady && growth.bytes < SETTLING_FACTOR * working_set;
    if (may_settle)
        ms_append(&message, "; ", "at this size it often levels off");
    struct forecast forecast =
        forecast_on_host(leak, process, cause->unbounded && !may_settle ? growth.rate : 0);
    append_forecast(&message, forecast);
    ms_append(&message, "", ".");
    struct details details = {0};
    detail_text(&details, "cause", cause->name);
    detail_real(&details, "bytes_per_second", growth.rate);
    detail_text(&details, "rule", growth.steady ? "resident_rises" : "resident_unused");
    detail_integer(&details, "estimated", 1);
    detail_text(&details, "site", "untraced");
    add_forecast_details(&details, forecast);
    const char *remedy = process_state(leak, process)->resident.divided
                             ? cause->remedy
                             : "To see what it is, run the job with the default pipeline.";
    report_with(leak->self,
                (ms_finding){.kind = "growth",
                             .severity = MS_ADVICE,
                             .message = message,
                             .process = process,
                             .device = MS_CPU,
                             .bytes = growth.bytes,
                             .subject = cause->subject,
                             .urgent = growth.steady && is_urgent(forecast),
                             .remedy = remedy},
                &details);
    free(message);
}

static void report_table(ms_instance *self, const struct resident_figures *figures,
                         const ms_process *process)
{
    struct details details = {0};
    for (size_t part = 0; part < PART_COUNT; part++)
        detail_integer(&details, resident_keys[part], figures->of[part]);
    uint64_t total = resident_total(figures);
    uint64_t unlisted = 0;
    char *list = NULL;
    json_t *rows = json_array();
    for (struct resident_figures left = *figures; resident_total(&left);) {
        size_t largest = 0;
        for (size_t part = 0; part < PART_COUNT; part++)
            largest = left.of[part] > left.of[largest] ? part : largest;
        uint64_t bytes = left.of[largest];
        left.of[largest] = 0;
        json_array_append_new(
            rows, json_pack("{ss sI}", "name", part_names[largest], "bytes", (json_int_t)bytes));
        if (bytes >= total / MIN_LISTED_PART)
            ms_append(&list, ", ", "%s %s", part_names[largest], BYTES(bytes));
        else
            unlisted += bytes;
    }
    if (unlisted)
        ms_append(&list, ", ", "others %s", BYTES(unlisted));
    char *message = ms_format("Resident memory reached %s: %s.", BYTES(total), list);
    char *tree = json_dumps(rows, JSON_COMPACT);
    detail_json(&details, "parts", tree);
    if (process->memory_limit_bytes)
        detail_integer(&details, "limit_bytes", process->memory_limit_bytes);
    report_with(self,
                (ms_finding){.kind = "resident",
                             .severity = MS_INFO,
                             .message = message,
                             .process = process,
                             .device = MS_CPU,
                             .bytes = total,
                             .subject = "resident memory",
                             .charts = &(ms_chart){"parts", MS_CHART_TREE, "Resident memory"},
                             .chart_count = 1},
                &details);
    free(tree);
    free(message);
    json_decref(rows);
    free(list);
}

/* Its bytes are 0 if it is not worth reporting. */
static struct resident_growth growth_of(const struct resident_history *history,
                                        const ms_process *process, const struct cause *cause)
{
    struct resident_growth growth = resident_judge(history, cause->added, cause->subtracted);
    /* Copying slows down as fewer pages are left, so it need not last to the end. */
    if (growth.bytes && cause->added == FIGURE(PART_COPIED))
        growth.bytes = most(growth.bytes, resident_copied_in_work(history, process));
    else if (growth.stopped)
        growth.steady = growth.too_short = false;
    /* A sample sees any share of the working set as free, so chance can make its rise look like
     * holes. */
    if (is_kept_by_malloc(cause) && resident_working_set_rise(history) >= growth.bytes / 2)
        growth.steady = growth.too_short = false;
    double blocks = (double)resident_judge(history, FIGURE(FIGURE_TRACED), 0).bytes;
    uint64_t total = resident_total(&history->figures);
    /* Freeing a block that was never touched uses nothing. */
    bool is_used =
        !cause->subtracted || resident_judge(history, cause->added, 0).bytes >= growth.bytes / 2;
    if ((growth.steady || growth.too_short) && is_used &&
        (double)growth.bytes >= cause->share_of_blocks * blocks &&
        (double)growth.bytes >= cause->share_of_total * (double)total)
        return growth;
    uint64_t idle =
        is_kept_by_malloc(cause) ? resident_idle_growth(history, process, PART_MALLOC_FREE) : 0;
    /* A sample may have fallen inside the burst, whose blocks are gone by now. */
    double left = (double)history->latest.gain[FIGURE_TRACED];
    blocks = left < blocks ? left : blocks;
    bool is_large = idle >= MIN_IDLE_GROWTH && idle >= total / MIN_IDLE_PART &&
                    (double)idle >= cause->share_of_blocks * blocks;
    return (struct resident_growth){.bytes = is_large ? idle : 0};
}

/* What malloc keeps of a phase's growth goes away with the same fix, so it is no second row. */
static uint64_t freed_by_phases(const row_list *rows)
{
    uint64_t bytes = 0;
    for (size_t at = 0; at < rows->count; at++) {
        const struct growth *growth = &rows->items[at].total;
        if (growth->pool->device == MS_CPU && growth->set_peak && growth->freed)
            bytes += growth->held.bytes;
    }
    return bytes;
}

bool report_resident(struct leak *leak, ms_process *process, const row_list *rows)
{
    const struct resident_history *history = &process_state(leak, process)->resident;
    if (history->highest_total)
        report_table(leak->self, &history->highest, process);
    /* Quick steps can be past their warm-up before the next sample. */
    if (process->steps && !history->warm)
        return false;
    bool found = false;
    for (const struct cause *cause = causes; cause < causes + MS_COUNT(causes); cause++) {
        struct resident_growth growth = growth_of(history, process, cause);
        if (is_kept_by_malloc(cause) && growth.bytes <= freed_by_phases(rows))
            continue;
        if (growth.too_short) {
            ms_notice(leak->self, process, "leak",
                      "%s grew by %s, but the run is too short to judge that: run it for longer.",
                      cause->subject, BYTES(growth.bytes));
        } else if (growth.bytes) {
            report_growth(leak, process, cause, growth);
            found = true;
        }
    }
    return found;
}
