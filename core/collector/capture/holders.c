/* SPDX-License-Identifier: Apache-2.0 */
/* Chooses the blocks to ask about, limits the questions, and turns the answers into labels. */
#include "capture/collector.h"
#include "ledger/ledger.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* After the first few searches, each waits until the process is twice as old as at the last. */
enum { PROMPT_SEARCHES = 3, MAX_SEARCHES = 6, MAX_AWAITED_SEARCHES = 3 };
/* A site's oldest eighth of blocks may be from start-up, and its newest eighth may be in use. */
enum { SKIPPED_PART = 8 };
/* Blocks below a quarter of the mean size say little about where the bytes are. */
enum { SMALL_PART = 4 };
/* A long autograd graph is read from its newest node, so some targets must be this recent. */
enum { RECENT_BLOCKS = 512 };

_Static_assert(MS_MAX_HOLDER_SITES == MS_HOLDER_GROUPS, "each site is a group");

static struct ms_collector *running;

void ms_holders_use(struct ms_collector *collector)
{
    running = collector;
}

static struct ms_peer *peer_of(const ms_process *process)
{
    struct ms_peer *peer = running ? ms_peer_find(running, (pid_t)process->pid) : NULL;
    return peer && peer->process == process && !peer->dead ? peer : NULL;
}

static uint64_t age_of(const ms_process *process)
{
    return ms_clock_ns(CLOCK_REALTIME) - process->begin_time;
}

bool ms_may_find_holders(const ms_process *process, bool is_awaited)
{
    const struct ms_peer *peer = peer_of(process);
    if (!peer || peer->searches.is_open || peer->searches.is_reserved_for_exit)
        return false;
    const struct ms_holder_searches *searches = &peer->searches;
    if (is_awaited)
        return searches->awaited_count < MAX_AWAITED_SEARCHES;
    return searches->count < PROMPT_SEARCHES ||
           (searches->count < MAX_SEARCHES && age_of(process) >= 2 * searches->last_age);
}

struct site_blocks {
    const ms_site *site;
    MS_ARRAY(const ms_block *) blocks;
};

static void add_block(ms_block *block, void *context)
{
    struct site_blocks *of_site = context;
    const ms_site *site = of_site->site;
    if (block->site == site && block->size > site->live_bytes / site->live_blocks / SMALL_PART &&
        !ms_segment_pool(block))
        *MS_ARRAY_PUSH(of_site->blocks) = block;
}

static int newest_first(const void *left, const void *right)
{
    return MS_ORDER((*(const ms_block *const *)right)->id, (*(const ms_block *const *)left)->id);
}

static size_t position_of_target(size_t target, size_t count)
{
    enum { RECENT_TARGETS = MS_GROUP_TARGETS / 4 };
    size_t skipped = count / SKIPPED_PART, usable = count - 2 * skipped;
    if (skipped > RECENT_BLOCKS && target < RECENT_TARGETS)
        return RECENT_BLOCKS * (target + 1) / RECENT_TARGETS;
    return skipped + (usable > MS_GROUP_TARGETS ? usable * target / MS_GROUP_TARGETS : target);
}

static void choose_blocks(const ms_site *site, struct ms_asked_block *asked,
                          struct ms_target *targets)
{
    struct site_blocks of_site = {site};
    ms_pool_each_block(site->pool, add_block, &of_site);
    MS_ARRAY_SORT(of_site.blocks, newest_first);
    size_t count = of_site.blocks.count;
    for (size_t at = 0; at < MS_GROUP_TARGETS && at < count - count / SKIPPED_PART * 2; at++) {
        const ms_block *block = of_site.blocks.items[position_of_target(at, count)];
        asked[at] = (struct ms_asked_block){site->pool->allocator, block->address, block->id};
        targets[at] = (struct ms_target){block->address,
                                         ms_block_details(block).requested_size ?: block->size};
    }
    free(of_site.blocks.items);
}

void ms_find_holders(const ms_site *const *sites, size_t count, bool is_awaited)
{
    const ms_process *process = count ? sites[0]->pool->process : NULL;
    if (!process || !ms_may_find_holders(process, is_awaited))
        return;
    struct ms_peer *peer = peer_of(process);
    struct ms_holder_searches *searches = &peer->searches;
    struct ms_holder_question *question = &peer->region->question;
    memset(searches->blocks, 0, sizeof searches->blocks);
    memset(question->targets, 0, sizeof question->targets);
    for (size_t group = 0; group < count && group < MS_HOLDER_GROUPS; group++)
        if (sites[group]->pool->process == process)
            choose_blocks(sites[group], searches->blocks[group], question->targets[group]);
    searches->is_open = true;
    searches->awaited_count += is_awaited;
    searches->count += !is_awaited;
    searches->last_age = is_awaited ? searches->last_age : age_of(process);
    atomic_store(&question->state, MS_QUESTION_ASKED);
}

/* A freed block's address may have been reused, so half of the targets must still be live. */
static const ms_block *block_for(struct ms_peer *peer, const struct ms_asked_block *asked,
                                 const struct ms_holder_answer *answer,
                                 const struct ms_holder_array **array)
{
    uint32_t targets = answer->targets;
    const ms_block *chosen = NULL;
    int live = 0;
    for (size_t at = 0; at < MS_GROUP_TARGETS; at++) {
        const ms_block *block =
            targets >> at & 1 && asked[at].id
                ? ms_block_in(peer->process, asked[at].allocator, asked[at].address)
                : NULL;
        if (block && block->id == asked[at].id) {
            live++;
            if (chosen && (*array)->rank && !answer->arrays[at].rank)
                continue;
            chosen = block;
            *array = &answer->arrays[at];
        }
    }
    return live * 2 >= __builtin_popcount(targets) ? chosen : NULL;
}

static void add_label(ms_instance *core, const ms_label **labels, const char *key, const char *text)
{
    if (text && *text)
        *labels = ms_label_with(core, *labels, ms_intern(core, key),
                                ms_intern_bytes(core, text, strlen(text)));
}

/* The innermost name in the user's own code is the one to change. */
static const struct ms_holder_name *name_to_change(const struct ms_holder_answer *answer)
{
    for (const struct ms_holder_name *name = answer->names + answer->name_count;
         name-- > answer->names;)
        if (*name->file && *name->file != '<' && !ms_is_installed_source(name->file))
            return name;
    return &answer->names[answer->name_count - 1];
}

static void add_name(const struct ms_peer *peer, const ms_label **labels,
                     const struct ms_holder_answer *answer, const ms_block *block)
{
    static const char *const scopes[MS_SCOPE_COUNT] = {"global", "local",   "attribute",
                                                       "class",  "closure", "default"};
    ms_instance *core = peer->collector->core;
    const struct ms_holder_name *name = name_to_change(answer);
    const struct ms_holder_name *last = &answer->names[answer->name_count - 1];
    char *text = ms_format("%s%.*s", name->name, (int)(last->path_end - name->path_end),
                           answer->path + name->path_end);
    enum ms_keeping keeping = name != last           ? MS_KEEPS_IN_LIBRARY
                              : answer->is_container ? MS_KEEPS_AS_ITEM
                                                     : MS_KEEPS_AS_VALUE;
    char *line = ms_stored_at(name, keeping, block->stack, peer->process->begin_time);
    add_label(core, labels, MS_HOLDER_NAME, text);
    add_label(core, labels, MS_HOLDER_TYPE, last->type);
    add_label(core, labels, MS_HOLDER_SCOPE, scopes[name->scope]);
    add_label(core, labels, MS_HOLDER_OWNER, name->owner);
    add_label(core, labels, MS_STORED_AT, line);
    free(text);
    free(line);
}

static void add_array(ms_instance *core, const ms_label **labels,
                      const struct ms_holder_array *array)
{
    char *shape = NULL, *type = *array->dtype ? NULL : ms_format("%u", array->scalar_type);
    for (uint32_t axis = 0; axis < array->rank; axis++)
        ms_append(&shape, "", "%s%" PRId64, axis ? ", " : "[", array->shape[axis]);
    ms_append(&shape, "", "]");
    add_label(core, labels, MS_HOLDER_SHAPE, shape);
    add_label(core, labels, MS_HOLDER_SCALAR_TYPE, type);
    add_label(core, labels, MS_HOLDER_DTYPE, array->dtype);
    free(shape);
    free(type);
}

static void publish_answer(struct ms_peer *peer, const struct ms_holder_answer *answer,
                           const ms_block *block, const struct ms_holder_array *array)
{
    static const char *const ways[MS_VIA_BITS] = {"graph", "view", "traceback", "cycle"};
    ms_instance *core = peer->collector->core;
    const ms_label *labels = NULL;
    char *via = NULL;
    for (size_t bit = 0; bit < MS_COUNT(ways); bit++)
        if (answer->via >> bit & 1)
            ms_append(&via, " ", "%s", ways[bit]);
    if (answer->is_unfinished)
        add_label(core, &labels, MS_HOLDER_UNFINISHED, "1");
    else
        add_label(core, &labels, MS_HOLDER, *answer->path ? answer->path : MS_HOLDER_NATIVE);
    if (array->rank)
        add_array(core, &labels, array);
    add_label(core, &labels, MS_HOLDER_VIA, via);
    free(via);
    if (answer->name_count)
        add_name(peer, &labels, answer, block);
    ms_publish(core, &(ms_event){.kind = MS_LABEL,
                                 .process = peer->process,
                                 .device = block->site->pool->device,
                                 .allocator = block->site->pool->allocator,
                                 .address = block->address,
                                 .labels = labels});
}

#define IS_TERMINATED(text) (memchr(text, 0, sizeof(text)) != NULL)

static bool is_well_formed(const struct ms_holder_answer *answer)
{
    bool good = answer->name_count <= MS_HOLDER_NAMES && IS_TERMINATED(answer->path);
    for (size_t at = 0; at < MS_GROUP_TARGETS; at++)
        good &=
            answer->arrays[at].rank <= MS_HOLDER_RANK && IS_TERMINATED(answer->arrays[at].dtype);
    for (uint32_t at = 0; good && at < answer->name_count; at++) {
        const struct ms_holder_name *name = &answer->names[at];
        good = name->scope < MS_SCOPE_COUNT && name->path_end <= strlen(answer->path) &&
               (!at || name->path_end >= name[-1].path_end) && IS_TERMINATED(name->name) &&
               *name->name && IS_TERMINATED(name->type) && IS_TERMINATED(name->owner) &&
               IS_TERMINATED(name->file);
    }
    return good;
}

static bool receive_signal(struct ms_peer *peer, uint64_t signal)
{
    switch (signal) {
    case MS_SEARCH_ENDED:
        peer->searches.is_open = false;
        return true;
    case MS_EXIT_BEGINS:
        peer->searches.is_reserved_for_exit = true;
        return true;
    case MS_ABOUT_TO_EXIT:
        peer->searches.is_reserved_for_exit = false;
        peer->searches.awaited_count = 0; /* failed requests must not use up the last search */
        ms_publish(
            peer->collector->core,
            &(ms_event){.kind = MS_FLUSH, .flags = MS_EVENT_DERIVED, .process = peer->process});
        return true;
    default:
        return false;
    }
}

bool ms_holders_receive(struct ms_peer *peer, uint64_t group, void *bytes, size_t size)
{
    const struct ms_holder_answer *answer = bytes;
    if (!size)
        return receive_signal(peer, group);
    if (size != sizeof *answer || group >= MS_HOLDER_GROUPS || !is_well_formed(answer))
        return false;
    ms_backlog_clear(peer->collector->backlog);
    const struct ms_holder_array *array = NULL;
    const ms_block *block = block_for(peer, peer->searches.blocks[group], answer, &array);
    /* Python's own allocator also holds parts of objects that the search does not know. */
    if (block && (*answer->path || answer->is_unfinished ||
                  strcmp(block->site->pool->allocator->name->text, "PYTHON") != 0))
        publish_answer(peer, answer, block, array);
    return true;
}
