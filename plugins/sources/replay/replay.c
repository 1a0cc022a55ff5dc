/* SPDX-License-Identifier: Apache-2.0 */
/* Plays the events of a recording. proto/recording.proto describes the columns. */
#include "dictionary.h"
#include "unpack.h"

#include <memscope/shards.h>

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#define MAX_FORMS 65536
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"

struct form {
    ms_event event; /* what its events have in common */
    const Memscope__Form *message;
    struct recorded_process *process;
    uint64_t generation; /* if it is the recording's, the event has its process and thread */
    bool skipped;
    uint32_t columns;
    uint64_t address;
    uint64_t value;
    uint64_t id;
};

typedef MS_ARRAY(uint64_t) address_list;

struct recording {
    const char *path;
    struct unpacker *unpacker;
    struct dictionary all;
    Memscope__Batch left; /* each column is cut from the front as it is read */
    uint64_t time;
    uint64_t played_time;
    struct form *forms;
    size_t form_capacity;
    uint64_t generation; /* from 1; rises when a process is folded */
    address_list allocated, freed;
    uint64_t unknown_events;
    bool grows; /* its job still ran when it was opened */
};

static uint64_t exhausted(struct recording *recording)
{
    recording->all.fault = "a column is too short";
    return 0;
}

/* The next entry of a column. */
#define NEXT(recording, column)                                                                    \
    ((recording)->left.n_##column                                                                  \
         ? ((recording)->left.n_##column--, (uint64_t) * (recording)->left.column++)               \
         : exhausted(recording))

static uint64_t earlier_address(struct recording *recording, const address_list *list,
                                uint64_t back)
{
    if (back - 1 < list->count)
        return list->items[list->count - back];
    recording->all.fault = "an event refers to one before its batch";
    return 0;
}

struct shaped_tensor {
    ms_tensor tensor;
    int64_t shape[MS_MAX_RANK];
};

static void read_tensor(struct recording *recording, struct shaped_tensor *own)
{
    struct dictionary *all = &recording->all;
    own->tensor = (ms_tensor){.shape = own->shape};
    own->tensor.dtype = look_up(all, &all->names, NEXT(recording, tensor));
    own->tensor.format = look_up(all, &all->names, NEXT(recording, tensor));
    for (uint64_t rank = NEXT(recording, tensor); rank && !all->fault; rank--) {
        int64_t length = (int64_t)NEXT(recording, tensor);
        if (own->tensor.rank < MS_MAX_RANK)
            own->shape[own->tensor.rank++] = length;
    }
}

static void read_details(struct recording *recording, struct form *form, ms_event *event,
                         struct shaped_tensor *own)
{
    struct dictionary *all = &recording->all;
    if (form->columns & COLUMN_BIT(NAME))
        event->name = look_up(all, &all->names, NEXT(recording, name));
    if (form->columns & COLUMN_BIT(CATEGORY))
        event->category = look_up(all, &all->names, NEXT(recording, category));
    if (form->columns & COLUMN_BIT(VALUE))
        event->value = form->value += NEXT(recording, value);
    if (form->columns & COLUMN_BIT(ID))
        event->id = form->id += NEXT(recording, id);
    if (form->columns & COLUMN_BIT(STREAM))
        event->stream = NEXT(recording, stream);
    if (form->columns & COLUMN_BIT(TEXT) && (recording->left.n_text || exhausted(recording))) {
        event->text = *recording->left.text++;
        recording->left.n_text--;
    }
    if (form->columns & COLUMN_BIT(TENSOR)) {
        read_tensor(recording, own);
        event->tensor = &own->tensor;
    }
}

static void read_columns(struct recording *recording, struct form *form, ms_event *event)
{
    struct dictionary *all = &recording->all;
    if (form->columns & COLUMN_BIT(SIZE))
        event->size = NEXT(recording, size);
    if (form->columns & COLUMN_BIT(REUSE))
        event->address = earlier_address(recording, &recording->freed, NEXT(recording, reuse));
    if (form->columns & COLUMN_BIT(AGE))
        event->address = earlier_address(recording, &recording->allocated, NEXT(recording, age));
    if (form->columns & COLUMN_BIT(ADDRESS)) {
        event->address = form->address + NEXT(recording, address);
        form->address = event->address + event->size;
    }
    if (form->columns & COLUMN_BIT(STACK))
        event->stack = look_up(all, &all->stacks, NEXT(recording, stack));
    if (form->columns & COLUMN_BIT(LABELS))
        event->labels = look_up(all, &all->labels, NEXT(recording, label));
    if (form->message->kind == MEMSCOPE__KIND__ALLOC)
        recording->allocated.items[recording->allocated.count++] = event->address;
    else if (form->message->kind == MEMSCOPE__KIND__FREE)
        recording->freed.items[recording->freed.count++] = event->address;
}

/* A process begins with its first event, which is its PROCESS_BEGIN unless that was dropped. */
static void make_ready(struct recording *recording, struct form *form)
{
    ms_instance *self = recording->all.self;
    struct recorded_process *recorded = form->process;
    if (recorded && !recorded->process && !recorded->folded)
        recorded->process = ms_process_begin(self, &recorded->facts);
    ms_process *process = form->event.process = recorded ? recorded->process : NULL;
    form->event.thread = process && form->message->thread && !process->end_time
                             ? ms_thread_get(self, process, (uint32_t)(form->message->thread - 1))
                             : NULL;
    form->generation = recording->generation;
}

static void drop_if_folded(struct recording *recording, const struct form *end)
{
    if (!end->event.process || !end->event.process->folded)
        return;
    *end->process = (struct recorded_process){.folded = true};
    *MS_ARRAY_PUSH(recording->all.folded_ids) = end->message->process;
    recording->generation++;
}

static void play_event(struct recording *recording)
{
    uint64_t number = NEXT(recording, event_form);
    if (number >= recording->left.n_forms) {
        recording->all.fault = "an event has no form";
        return;
    }
    struct form *form = &recording->forms[number];
    if (form->generation != recording->generation)
        make_ready(recording, form);
    ms_event event = form->event;
    event.time = recording->played_time = recording->time;
    struct shaped_tensor own;
    read_columns(recording, form, &event);
    if (form->columns >= COLUMN_BIT(NAME))
        read_details(recording, form, &event, &own);
    if (form->skipped)
        recording->unknown_events += event.kind != MS_PROCESS_BEGIN;
    else if (!recording->all.fault)
        ms_publish_soon(recording->all.self, &event);
    if (event.kind == MS_PROCESS_END)
        drop_if_folded(recording, form);
}

static struct form form_of(struct dictionary *all, const Memscope__Form *message)
{
    uint32_t kind = (uint32_t)message->kind;
    bool known = kind < MS_KIND_COUNT && !(MS_KIND(kind) & MS_HOST_KINDS);
    struct form form = {
        .event = {.kind = known ? (uint16_t)kind : MS_KIND_COUNT,
                  .flags = (uint16_t)message->flags & ~MS_EVENT_DERIVED,
                  .device = message->device,
                  .allocator = look_up(all, &all->allocators, message->allocator)},
        .message = message,
        .process = ms_map_get(&all->processes, message->process),
        .skipped = !known || kind == MS_PROCESS_BEGIN,
        .columns = message->columns,
    };
    if (known && !form.process && kind != MS_NOTICE && kind != MS_LOSS)
        all->fault = "an event has no process";
    return form;
}

static void clear(address_list *list, size_t room)
{
    list->items = ms_grow(list->items, &list->capacity, room + 1, sizeof *list->items);
    list->count = 0;
}

static void begin_batch(struct recording *recording, const Memscope__Batch *batch)
{
    struct dictionary *all = &recording->all;
    recording->left = *batch;
    dictionary_add(all, batch);
    if (batch->n_time != batch->n_event_form)
        all->fault = "its events and their times differ in number";
    if (batch->n_forms > MAX_FORMS) {
        all->fault = "a batch has more forms than the limit";
        return;
    }
    recording->forms = ms_grow(recording->forms, &recording->form_capacity, batch->n_forms + 1,
                               sizeof *recording->forms);
    for (size_t i = 0; i < batch->n_forms; i++)
        recording->forms[i] = form_of(all, batch->forms[i]);
    clear(&recording->allocated, batch->n_time);
    clear(&recording->freed, batch->n_time);
    recording->time = batch->n_time ? NEXT(recording, time) : 0;
    ms_progress(all->self, recording->path, unpacker_offset(recording->unpacker),
                unpacker_file_size(recording->unpacker));
}

/* Its processes end with it, and not with whichever other file goes on longest. */
static void end(struct recording *recording, const char *fault, const char *detail)
{
    ms_instance *self = recording->all.self;
    if (recording->unknown_events)
        ms_notice(self, NULL, "unknown_events",
                  "%s: %" PRIu64 " events are of kinds from a newer memscope, and were skipped",
                  recording->path, recording->unknown_events);
    if (fault == unpacker_truncated && recording->grows) {
        ms_notice(self, NULL, MS_NOTICE_RUNNING,
                  "the job still runs; this is what it had recorded so far");
    } else if (fault) {
        char *text =
            ms_format("%s, byte %" PRIu64 ": %s%s; all before that was replayed", recording->path,
                      unpacker_offset(recording->unpacker), fault, detail);
        ms_publish(self,
                   &(ms_event){.kind = MS_LOSS, .time = recording->played_time, .text = text});
        free(text);
    }
    size_t cursor = 0;
    for (struct recorded_process *each; (each = ms_map_next(&recording->all.processes, &cursor));)
        if (each->process && !each->process->end_time)
            ms_publish(self, &(ms_event){.kind = MS_PROCESS_END,
                                         .time = recording->played_time,
                                         .process = each->process,
                                         .id = MS_ENDING_RUNNING});
}

static uint64_t play(ms_instance *self, void *file, uint64_t until)
{
    (void)self;
    struct recording *recording = file;
    while (!recording->all.fault) {
        if (!recording->left.n_event_form) {
            const char *fault;
            const Memscope__Batch *batch = unpacker_next(recording->unpacker, &fault);
            if (!batch) {
                end(recording, fault || recording->left.last ? fault : unpacker_truncated, "");
                return MS_END_OF_FILE;
            }
            begin_batch(recording, batch);
        } else if (recording->time > until) {
            return recording->time;
        } else {
            play_event(recording);
            recording->time += recording->left.n_time ? NEXT(recording, time) : 0;
        }
    }
    end(recording, "the recording is damaged: ", recording->all.fault);
    return MS_END_OF_FILE;
}

static void close_recording(ms_instance *self, void *file)
{
    (void)self;
    struct recording *recording = file;
    unpacker_close(recording->unpacker);
    dictionary_free(&recording->all);
    free(recording->forms);
    free(recording->allocated.items);
    free(recording->freed.items);
    free(recording);
}

static void *open_recording(ms_instance *self, void *state, int fd, const char *path)
{
    (void)state;
    struct recording *recording = ms_alloc(1, sizeof *recording);
    *recording = (struct recording){path, unpacker_open(fd), {self}, .generation = 1};
    recording->grows = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(fd, LOCK_UN);
    char *refusal = unpacker_check(recording->unpacker);
    if (refusal)
        ms_fail(self, "%s %s", path, refusal);
    free(refusal);
    return recording;
}

/* The name counts too: a rank that died at once, or met a full disk, leaves an empty recording. */
static int recognize(ms_instance *self, void *state, const ms_offered_file *file)
{
    (void)self, (void)state;
    if (!fnmatch("*.pb.zst", file->path, FNM_CASEFOLD))
        return MS_MATCH_RECORDING;
    if (!file->named || strncmp(file->head, ZSTD_MAGIC, strlen(ZSTD_MAGIC)) != 0)
        return MS_NO_MATCH;
    bool has_magic = memmem(file->head, file->head_size, RECORDING_MAGIC, strlen(RECORDING_MAGIC));
    return has_magic ? MS_MATCH_RECORDING : MS_MATCH_GUESS;
}

static void open_reader(ms_instance *self, void *state)
{
    (void)state;
    ms_allow_shards(self, NULL, NULL);
}

MS_PLUGIN(.name = "replay", .help = "reads memscope's recordings", .role = MS_SOURCE,
          .flags = MS_PLUGIN_ALLOWS_FOLDING, .open = open_reader, .recognize = recognize,
          .open_file = open_recording, .play = play, .close_file = close_recording);
