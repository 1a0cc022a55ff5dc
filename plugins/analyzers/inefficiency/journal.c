/* SPDX-License-Identifier: Apache-2.0 */
#include "journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define BATCH (1U << 17) /* entries */

static FILE *temporary_file(void)
{
    char *path = ms_format("%s/memscope-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    free(path);
    return file < 0 ? NULL : fdopen(file, "w+");
}

static void spill(struct journal *journal)
{
    if (!journal->error && !journal->file && !(journal->file = temporary_file()))
        journal->error = errno;
    if (!journal->error &&
        fwrite(journal->entries.items, sizeof(struct entry), BATCH, journal->file) != BATCH)
        journal->error = errno;
    journal->spilled += BATCH;
    journal->entries.count = 0;
}

static void append(struct journal *journal, struct entry entry)
{
    if (journal->entries.count == BATCH)
        spill(journal);
    *ARRAY_PUSH(journal->entries) = entry;
}

void journal_level(struct journal *journal, struct curve *curve, uint64_t position, uint64_t bytes)
{
    append(journal, (struct entry){position, false, (int64_t)bytes, curve});
}

void journal_interval(struct journal *journal, struct fix *fix, uint64_t from, uint64_t to,
                      uint64_t bytes)
{
    if (from >= to)
        return;
    append(journal, (struct entry){from, true, (int64_t)-bytes, fix});
    append(journal, (struct entry){to, true, (int64_t)bytes, fix});
}

static void push_edge(struct curve *curve, struct entry edge)
{
    size_t at = curve->edges.count;
    *ARRAY_PUSH(curve->edges) = edge;
    struct entry *heap = curve->edges.items;
    for (; at && heap[(at - 1) / 2].position < edge.position; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = edge;
}

static struct entry pop_edge(struct curve *curve)
{
    struct entry *heap = curve->edges.items;
    struct entry latest = heap[0];
    size_t count = --curve->edges.count;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        __builtin_prefetch(&heap[least(4 * child + 3, count)]);
        __builtin_prefetch(&heap[least(4 * child + 6, count)]);
        child += child + 1 < count && heap[child + 1].position > heap[child].position;
        if (heap[child].position <= heap[count].position)
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return latest;
}

/* The highest level from the one read last until just before `end`; an `end` of 0 is none. */
static uint64_t highest_before(const struct curve *curve, uint64_t end)
{
    size_t low = 0;
    for (size_t high = curve->summits.count; end && low < high;) {
        size_t middle = (low + high) / 2;
        if (curve->summits.items[middle].position >= end)
            low = middle + 1;
        else
            high = middle;
    }
    return low < curve->summits.count ? (uint64_t)curve->summits.items[low].bytes : 0;
}

/* What a fix frees is constant between two of its edges, so one query covers the stretch. */
static void read_level(ms_instance *self, struct curve *curve, struct entry level)
{
    while (curve->summits.count &&
           (uint64_t)curve->summits.items[curve->summits.count - 1].bytes <= (uint64_t)level.bytes)
        curve->summits.count--;
    *ARRAY_PUSH(curve->summits) = level;
    while (curve->edges.count && curve->edges.items->position >= level.position) {
        /* A stretch of accesses with no allocation may hold millions. */
        if (curve->edges.count % BATCH == BATCH - 1)
            ms_progress(self, "weighing fixes", 0, 0);
        struct entry edge = pop_edge(curve);
        struct fix *fix = edge.subject;
        if (edge.position != fix->reached && edge.position != FOREVER)
            fix->peak = most(fix->peak, excess(highest_before(curve, fix->reached), fix->freed));
        fix->reached = edge.position;
        fix->freed += (uint64_t)edge.bytes;
    }
}

int journal_read(struct journal *journal, ms_instance *self)
{
    for (uint64_t left = journal->spilled; !journal->error; left -= BATCH) {
        while (journal->entries.count) {
            struct entry entry = journal->entries.items[--journal->entries.count];
            if (entry.is_edge)
                push_edge(((struct fix *)entry.subject)->curve, entry);
            else
                read_level(self, entry.subject, entry);
        }
        if (!left)
            break;
        ms_progress(self, "weighing fixes", journal->spilled - left, journal->spilled);
        if (fseeko(journal->file, (off_t)((left - BATCH) * sizeof(struct entry)), SEEK_SET) != 0 ||
            fread(journal->entries.items, sizeof(struct entry), BATCH, journal->file) != BATCH)
            journal->error = errno ? errno : EIO;
        journal->entries.count = BATCH;
    }
    return journal->error;
}

uint64_t curve_peak(const struct curve *curve)
{
    return highest_before(curve, 0);
}

uint64_t fix_saving(const struct fix *fix)
{
    return curve_peak(fix->curve) - most(fix->peak, highest_before(fix->curve, fix->reached));
}

void curve_free(struct curve *curve)
{
    free(curve->edges.items);
    free(curve->summits.items);
}

void journal_free(struct journal *journal)
{
    if (journal->file)
        fclose(journal->file);
    free(journal->entries.items);
}
