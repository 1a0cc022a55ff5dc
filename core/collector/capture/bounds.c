/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/collector.h"
#include "wire/stack_format.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* ---- Names ---- */

#define MAX_EXACT_NAMES 4096
#define MAX_NAMES (MAX_EXACT_NAMES + 1024)
#define OTHER "other"

/* NULL if the text is new, and the set has `limit` names. */
static const ms_name *find_or_add(ms_instance *core, struct ms_name_set *set, const char *text,
                                  size_t limit)
{
    uint64_t key = XXH3_64bits(text, strlen(text));
    const ms_name *name = ms_map_get(&set->names, key);
    if (!name && set->names.count < limit)
        ms_map_put(&set->names, key, name = ms_intern(core, text));
    return name;
}

/* Each word with a digit becomes `*`, and so do several in a row, as in a UUID. */
static char *pattern_of(const char *text)
{
    char *pattern = ms_alloc(strlen(text) + 1, 1), *to = pattern;
    while (*text) {
        size_t length = 0;
        bool has_digit = false;
        for (; isalnum((unsigned char)text[length]); length++)
            has_digit |= isdigit((unsigned char)text[length]) != 0;
        length = length ?: 1;
        if (!has_digit)
            to = mempcpy(to, text, length);
        else if (to - pattern >= 2 && to[-2] == '*' && to[-1] == '-')
            *--to = '\0';
        else
            *to++ = '*';
        text += length;
    }
    return pattern;
}

/* NULL if there is no room for its pattern either. */
static const ms_name *bounded_name(ms_instance *core, struct ms_name_set *set, const char *text,
                                   const char *what)
{
    const ms_name *name = find_or_add(core, set, text, MAX_EXACT_NAMES);
    if (name)
        return name;
    char *pattern = pattern_of(text);
    name = find_or_add(core, set, pattern, MAX_NAMES);
    free(pattern);
    if (what && !set->reported)
        ms_notice(core, NULL, "limit",
                  "the job used more than %s different %s, so later ones are grouped: `*` stands "
                  "for a word with digits, and `" OTHER "` for the rest",
                  ms_count_text(MAX_EXACT_NAMES).text, what);
    set->reported = true;
    return name;
}

const ms_name *ms_bounded_owner(ms_instance *core, struct ms_bounded_names *all, const char *text)
{
    return bounded_name(core, &all->owners, text, "scopes and labels") ?: ms_intern(core, OTHER);
}

const ms_name *ms_bounded_command(ms_instance *core, struct ms_bounded_names *all, const char *text)
{
    const ms_name *name = bounded_name(core, &all->commands, text, "command lines");
    if (name)
        return name;
    char *program = ms_format("%.*s *", (int)strcspn(text, " "), text);
    name = bounded_name(core, &all->programs, program, NULL);
    free(program);
    return name ?: ms_intern(core, OTHER);
}

const ms_name *ms_bounded_thread_name(ms_instance *core, struct ms_bounded_names *all,
                                      const char *text)
{
    return bounded_name(core, &all->threads, text, NULL) ?: ms_intern(core, OTHER);
}

void ms_bounded_names_free(struct ms_bounded_names *all)
{
    ms_map_free(&all->owners.names, NULL);
    ms_map_free(&all->commands.names, NULL);
    ms_map_free(&all->programs.names, NULL);
    ms_map_free(&all->threads.names, NULL);
}

/* ---- Stacks ---- */

/* A large program has many stacks: under -c heap, importing PyTorch leaves half a million. */
#define MIN_UNUSED_STACKS 200000
#define MAX_UNUSED_STACKS 2000000
#define RESIDENT_BYTES_PER_STACK 256

/* Python frames make the site, so they are cut last. There are few different short stacks. */
static const struct stack_limit {
    uint64_t percent; /* of the unused stacks that are allowed */
    uint16_t native_depth;
    uint16_t python_depth;
} stack_limits[] = {
    {100, 12, MS_MAX_FRAMES},
    {125, 6, 12},
    {150, 3, 2},
};

/* Each live block may need a stack of its own, so only the stacks beyond those are unused. */
static size_t stack_limits_passed(struct ms_peer *peer)
{
    uint64_t blocks = 0;
    for (const ms_pool *pool = peer->process->pools; pool; pool = pool->next)
        blocks += pool->live_blocks;
    peer->most_blocks = MAX(peer->most_blocks, blocks);
    uint64_t resident = ms_state_of(peer->process)->peak_resident_bytes;
    uint64_t allowed =
        MIN(MIN_UNUSED_STACKS + resident / RESIDENT_BYTES_PER_STACK, MAX_UNUSED_STACKS);
    uint64_t stacks = ms_symbols_stack_count(peer->symbols);
    size_t passed = 0;
    while (passed < MS_COUNT(stack_limits) &&
           stacks > peer->most_blocks + allowed * stack_limits[passed].percent / 100)
        passed++;
    return passed;
}

void ms_bound_new_stacks(struct ms_peer *peer)
{
    size_t passed = stack_limits_passed(peer);
    if (!passed && !peer->stack_limits_reported)
        return;
    const struct stack_limit *limit = passed ? &stack_limits[passed - 1] : &(struct stack_limit){0};
    atomic_store_explicit(&peer->region->new_stack_depths,
                          MS_DEPTHS(limit->native_depth, limit->python_depth),
                          memory_order_relaxed);
    if (passed <= peer->stack_limits_reported)
        return;
    peer->stack_limits_reported = passed;
    char *python = limit->python_depth < MS_MAX_FRAMES
                       ? ms_format(" and %d Python frames", limit->python_depth)
                       : NULL;
    ms_notice(peer->collector->core, peer->process, "limit",
              "'%s' used far more call stacks than it had live blocks, so its new stacks were cut "
              "to their innermost %d native frames%s",
              peer->process->command->text, limit->native_depth, python ?: "");
    free(python);
}

/* ---- Threads ---- */

#define MAX_THREADS 4096
#define FIRST_SHARED_TID (1u << 30) /* above every tid that Linux gives out */

bool ms_is_late_thread(const struct ms_peer *peer, uint32_t tid)
{
    const ms_map *threads = &ms_state_of(peer->process)->threads;
    return threads->count >= MAX_THREADS && !ms_map_get(threads, tid);
}

/* What the ring's last thread left open does not apply to its next. */
static void end_scopes_and_calls(ms_instance *core, ms_thread *thread)
{
    const struct ms_thread_state *state = (const struct ms_thread_state *)thread;
    for (size_t open = state->scopes.count + state->excess_scopes; open; open--)
        ms_publish(core, &(ms_event){.kind = MS_SCOPE_END, .thread = thread});
    for (size_t open = state->calls.count; open; open--) {
        bool is_kernel = state->calls.items[open - 1].kind == MS_KERNEL_BEGIN;
        ms_publish(core,
                   &(ms_event){.kind = is_kernel ? MS_KERNEL_END : MS_OP_END, .thread = thread});
    }
}

ms_thread *ms_late_thread(struct ms_peer *peer, struct ms_ring_reader *reader, uint32_t tid)
{
    ms_instance *core = peer->collector->core;
    uint32_t ring = (uint32_t)(reader - peer->readers);
    /* Running threads take turns on a borrowed ring, so they cannot share anything. */
    if (ring >= MS_OWNED_RINGS) {
        for (uint32_t owned = 0; owned < peer->owned_count; owned++)
            if (peer->readers[owned].late_tid == tid && peer->readers[owned].thread)
                return peer->readers[owned].thread;
        return ms_thread_get(core, peer->process, tid);
    }
    ms_thread *thread = ms_thread_get(core, peer->process, FIRST_SHARED_TID + ring);
    end_scopes_and_calls(core, thread);
    if (!thread->name)
        ms_publish(core, &(ms_event){MS_THREAD_NAME, .thread = thread, .text = "later threads"});
    reader->late_tid = tid;
    return thread;
}
