/* SPDX-License-Identifier: Apache-2.0 */
/* Names the first operator that changed watched memory which it did not declare as an output. */
#include "../../common/analyzers/analysis.h"
#include "files.h"

#include <memscope/watch.h>

#include <inttypes.h>
#include <stdlib.h>

struct watched {
    uint64_t block_id; /* 0 in memory that no source traces */
    uint64_t checksum;
    const ms_name *operation; /* of the last sample */
    bool changed_outside;     /* any operator */
    bool reported;
};

struct watch {
    const char *start;
    int64_t output;
    const char *end;
    bool full_content;

    ms_table by_process; /* an ms_map of struct watched for each, by id */
    ms_map reported;     /* so that a fault which repeats in each step is reported once */
    struct watch_files files;
    bool sampled;
};

/* Each pass from start to end brings new ids. One that is dropped too soon starts again. */
enum { KEPT_IDS = 4 * MS_MAX_WATCHES };

/* A nested block, such as ATB's, comes and goes with each use of a tensor that lives on. */
static uint64_t block_id_of(ms_instance *self, const ms_event *event)
{
    const ms_block *block = ms_block_find(self, event->process, event->address, MS_LEVEL_NESTED);
    return block ? block->id : 0;
}

static struct watched *watched_of(ms_instance *self, struct watch *watch, const ms_event *event)
{
    ms_map *map = MS_TABLE_AT(&watch->by_process, event->process->index, ms_map);
    struct watched *watched = ms_map_get(map, event->id);
    if (!watched) {
        free(ms_map_remove(map, event->id - KEPT_IDS));
        watched = ms_alloc(1, sizeof *watched);
        *watched = (struct watched){.block_id = block_id_of(self, event),
                                    .checksum = event->checksum,
                                    .operation = event->name};
        ms_map_put(map, event->id, watched);
    }
    return watched;
}

static bool is_first_report(ms_instance *self, struct watch *watch, const ms_event *event)
{
    char *text =
        ms_format("%" PRIu32 " %s %s", event->process->serial, event->name->text, event->text);
    return add_to_sum(&watch->reported, intern_and_free(self, text)->index, 1) == 1;
}

static void report_change(ms_instance *self, const ms_event *event)
{
    char *message = ms_format("%s changed %s (%s at 0x%" PRIx64 "), which is not among its outputs",
                              event->name->text, event->text, BYTES(event->size), event->address);
    struct details details = {0};
    detail_text(&details, "operator", event->name->text);
    detail_text(&details, "watch", event->text);
    detail_integer(&details, "step", event->process->step);
    report_with(self,
                (ms_finding){.kind = "changed",
                             .severity = MS_PROBLEM,
                             .message = message,
                             .process = event->process,
                             .pool = event->pool,
                             .device = event->device,
                             .blocks = 1,
                             .bytes = event->size,
                             .stack = event->block ? event->block->stack : NULL,
                             .time = event->time},
                &details);
    free(message);
}

static void on_content(ms_instance *self, void *state, const ms_event *event)
{
    struct watch *watch = state;
    if (!event->name || !event->text || !event->thread)
        return;
    watch->sampled = true;
    watch_files_checksum(self, &watch->files, event);
    struct watched *watched = watched_of(self, watch, event);
    /* Once the block is freed, its memory may change. */
    if (watched->block_id != block_id_of(self, event))
        return;

    bool changed = event->checksum != watched->checksum;
    if (changed && !(event->flags & MS_EVENT_AFTER)) {
        if (!watched->changed_outside)
            ms_notice(self, event->process, "watch",
                      "%s changed outside any operator, between %s and %s", event->text,
                      watched->operation->text, event->name->text);
        watched->changed_outside = true;
    } else if (changed && !(event->flags & MS_EVENT_WRITE) && !watched->reported) {
        watched->reported = true;
        if (is_first_report(self, watch, event))
            report_change(self, event);
    }
    watched->checksum = event->checksum;
    watched->operation = event->name;
}

static void on_flush(ms_instance *self, void *state, const ms_event *event)
{
    (void)event;
    watch_files_flush(self, &((struct watch *)state)->files);
}

static void receive(ms_instance *self, void *state, const ms_message *message)
{
    if (message->size >= sizeof(ms_watch_piece))
        watch_files_piece(self, &((struct watch *)state)->files, message);
}

static void open_watch(ms_instance *self, void *state)
{
    const struct watch *watch = state;
    char *output = watch->output < 0 ? NULL : ms_format(":%" PRId64, watch->output);
    char *range = ms_format("%s%s,%s%s", watch->start ?: "", output ?: "", watch->end ?: "",
                            watch->full_content ? ",full-content" : "");
    ms_program_setenv(self, MS_WATCH_VARIABLE, range);
    free(output);
    free(range);
    ms_subscribe(self, MS_KIND(MS_CONTENT), on_content);
    ms_subscribe(self, MS_KIND(MS_FLUSH), on_flush);
}

static void finish(ms_instance *self, void *state)
{
    const struct watch *watch = state;
    const char *awaited = watch->start ? watch->start : watch->end;
    if (awaited && !watch->sampled)
        ms_notice(self, NULL, "watch", "nothing was watched: no operator called %s ran", awaited);
}

static void forget_process(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    ms_map_free(MS_TABLE_AT(&((struct watch *)state)->by_process, process->index, ms_map), free);
}

static void close_watch(ms_instance *self, void *state)
{
    struct watch *watch = state;
    watch_files_close(self, &watch->files);
    for (ms_process *process = ms_processes(self); process; process = process->next)
        forget_process(self, watch, process);
    ms_table_free(&watch->by_process);
    ms_map_free(&watch->reported, NULL);
}

static const ms_option options[] = {
    {"start", MS_OPTION_TEXT, offsetof(struct watch, start), NULL,
     "the operator whose outputs are watched"},
    {"output", MS_OPTION_INTEGER, offsetof(struct watch, output), "-1",
     "which of its outputs, from 0; -1 for all", -1, MS_MAX_WATCHED_OUTPUTS - 1},
    {"end", MS_OPTION_TEXT, offsetof(struct watch, end), NULL,
     "the last operator around which they are checked"},
    {"full_content", MS_OPTION_BOOL, offsetof(struct watch, full_content), "false",
     "write the bytes of each sample to a file, beside its checksum"},
    {NULL},
};

static const char *const findings[] = {"changed", NULL};

MS_PLUGIN(.name = "watch", .help = "finds the operator that changes memory outside its outputs",
          .role = MS_ANALYZER, .flags = MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct watch), .options = options, .findings = findings,
          .open = open_watch, .receive = receive, .finish = finish, .close = close_watch,
          .forget = forget_process);
