/* SPDX-License-Identifier: Apache-2.0 */
#include "journal.h"
#include "edges.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BATCH (1U << 16) /* entries */
#define BATCH_BYTES (BATCH * sizeof(struct entry))
#define MAX_EDGES_BETWEEN_LEVELS 1024

static void spill(struct journal *journal)
{
    if (!journal->spilled) {
        char *path = ms_format("%s/memscope-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
        journal->file = mkostemp(path, O_CLOEXEC);
        journal->error = journal->file < 0 ? errno : 0;
        if (!journal->error)
            unlink(path);
        free(path);
    }
    errno = ENOSPC; /* a short write sets none */
    if (!journal->error && write(journal->file, journal->entries.items, BATCH_BYTES) != BATCH_BYTES)
        journal->error = errno;
    journal->spilled += BATCH;
    journal->entries.count = 0;
}

static void append(struct journal *journal, struct entry entry)
{
    if (journal->entries.count == BATCH)
        spill(journal);
    *MS_ARRAY_PUSH(journal->entries) = entry;
}

void journal_level(struct journal *journal, uint64_t position, uint64_t bytes)
{
    append(journal, (struct entry){position, (int64_t)bytes});
    journal->level = bytes;
    journal->edges_since_level = 0;
}

void journal_interval(struct journal *journal, uint32_t fix, uint64_t from, uint64_t to,
                      uint64_t bytes)
{
    if (from >= to)
        return;
    append(journal, (struct entry){from, (int64_t)-bytes, fix});
    append(journal, (struct entry){to, (int64_t)bytes, fix});
    journal->edges_since_level += 2;
}

void journal_pass_time(struct journal *journal, uint64_t position)
{
    if (journal->edges_since_level >= MAX_EDGES_BETWEEN_LEVELS)
        journal_level(journal, position, journal->level);
}

/* The state of one pass from the end to the start. */
struct pass {
    ms_instance *self;
    struct edges edges;            /* not reached yet */
    MS_ARRAY(struct entry) maxima; /* the levels read so far that exceed all read after them */
    struct fix {
        uint64_t reached; /* 0 before its first edge */
        uint64_t freed;   /* just before that */
        uint64_t peak;    /* with the fix, from there on */
    } * fixes;
};

/* The highest level from the one read last until just before `end`; an `end` of 0 is none. */
static uint64_t highest_before(const struct pass *pass, uint64_t end)
{
    size_t low = 0;
    for (size_t high = pass->maxima.count; end && low < high;) {
        size_t middle = (low + high) / 2;
        if (pass->maxima.items[middle].position >= end)
            low = middle + 1;
        else
            high = middle;
    }
    return low < pass->maxima.count ? (uint64_t)pass->maxima.items[low].bytes : 0;
}

/* What a fix frees is constant between two of its edges, so one query covers the stretch. */
static void read_level(struct pass *pass, struct entry level)
{
    while (pass->maxima.count &&
           (uint64_t)pass->maxima.items[pass->maxima.count - 1].bytes <= (uint64_t)level.bytes)
        pass->maxima.count--;
    *MS_ARRAY_PUSH(pass->maxima) = level;
    for (struct entry edge; edges_pop(&pass->edges, level.position, &edge);) {
        struct fix *fix = &pass->fixes[edge.fix];
        if (edge.position != fix->reached && edge.position != FOREVER)
            fix->peak = most(fix->peak, excess(highest_before(pass, fix->reached), fix->freed));
        fix->reached = edge.position;
        fix->freed += (uint64_t)edge.bytes;
    }
}

static void read_entries(struct pass *pass, const struct entry *entries, size_t count)
{
    while (count--)
        if (entries[count].fix)
            edges_push(&pass->edges, entries[count]);
        else
            read_level(pass, entries[count]);
}

static int read_journal(struct pass *pass, const struct journal *journal)
{
    read_entries(pass, journal->entries.items, journal->entries.count);
    struct entry *batch = ms_alloc(least(journal->spilled, BATCH) + 1, sizeof *batch);
    int error = journal->error;
    for (uint64_t left = journal->spilled; left && !error; left -= BATCH) {
        ms_progress(pass->self, "weighing fixes", journal->spilled - left, journal->spilled);
        errno = EIO;
        if (pread(journal->file, batch, BATCH_BYTES, (off_t)((left - BATCH) * sizeof *batch)) ==
            BATCH_BYTES)
            read_entries(pass, batch, BATCH);
        else
            error = errno;
    }
    free(batch);
    return error;
}

int journal_peaks(ms_instance *self, const struct journal *journal, const struct journal *rest,
                  uint64_t *peaks, size_t count)
{
    struct pass pass = {self, .edges.pivot = FOREVER, .fixes = ms_alloc(count, sizeof *pass.fixes)};
    int error = read_journal(&pass, rest) ?: read_journal(&pass, journal);
    for (size_t at = 0; at < count; at++)
        peaks[at] = most(pass.fixes[at].peak, highest_before(&pass, pass.fixes[at].reached));
    edges_free(&pass.edges);
    free(pass.maxima.items);
    free(pass.fixes);
    return error;
}

void journal_free(struct journal *journal)
{
    if (journal->spilled && journal->file >= 0)
        close(journal->file);
    free(journal->entries.items);
    *journal = (struct journal){0};
}
