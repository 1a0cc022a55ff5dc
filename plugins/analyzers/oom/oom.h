/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_OOM_H
#define MS_OOM_H

#include "../../common/analyzers/holder.h"

#define MAX_SEGMENTS 128 /* that are listed: those with the most free bytes */

/* A request that failed, or with no size, the last state of a process that was killed. */
struct request {
    const ms_process *process;
    const ms_thread *thread;
    const ms_pool *pool; /* or NULL */
    ms_device device;
    uint64_t size;
    uint64_t time;
    uint32_t step;
    const ms_stack *stack;
    const ms_label *labels;
    const ms_name *call;
    uint64_t driver_bytes;   /* what the driver was asked for, if that was more */
    uint64_t unmapped_bytes; /* of pieces that were already made for it, and are part of `size` */
    uint64_t limit_bytes;    /* the pool's own cap, or 0 */
    bool is_piece;           /* of an expandable segment, so `size` is only a lower bound */
    bool final;              /* the framework has given up, and raises its error */
    bool never_sent;         /* to the device: the allocator refused it, whatever its limit is */
};

/* What the leak analyzer found on the device. */
struct leaks {
    uint64_t bytes; /* of all of them; the other fields are of the largest */
    uint64_t largest_bytes;
    const ms_name *site; /* as text: "at f (a.py:3)" */
    const ms_stack *stack;
    double rate;
    bool stepped;
    bool in_phase; /* it grows within one phase of the job, and is no leak beyond that */
};

/* The figures at a failure. Its blocks are put together only for a report. */
struct moment {
    uint64_t changes;     /* allocations and frees of the process so far */
    uint64_t last_block;  /* the id of the newest block; UINT64_MAX until another follows */
    uint64_t history_end; /* the number of the newest past block */
    const ms_pool *pool;  /* the one that holds the most of the device, or NULL */
    uint64_t pool_bytes;
    uint64_t pool_reserved;
    uint64_t footprint;
    ms_device_totals device;
    MS_ARRAY(struct neighbour {
        uint32_t pid;
        uint64_t bytes;
    })
    neighbours; /* on the same device */
    struct leaks leaks;
};

struct failure {
    struct request request;
    struct moment moment;
    uint64_t count;
    uint64_t earlier_last_block; /* the newest block at the thread's last failure in this step */
    unsigned small_allocations;  /* since */
    bool confirmed;              /* else a retry may yet succeed */
};

/* A block as it was at a failure. */
struct past_block {
    ms_block block;
    const ms_pool *segment_of; /* or NULL */
    uint64_t number;           /* rises with the time at which it was freed or moved */
};

typedef MS_ARRAY(struct past_block) block_list;

struct failing_process {
    MS_ARRAY(struct failure) failures;
    block_list history; /* blocks that were live at one of those, and have changed since */
    uint64_t history_end;
    size_t history_limit; /* at this size it is cleared of what no failure needs */

    struct leaks leaks; /* the latest answer, for `leaks_device` */
    ms_device leaks_device;
    uint64_t leaks_due;       /* the `changes` from which asking again costs little beside them */
    uint64_t leaks_due_bytes; /* the live bytes from which the answer is too old in any case */
    unsigned leaks_asked;

    holder_list kept_by;
    bool has_observer; /* the framework itself reports the requests that it gives up */
};

struct oom {
    int64_t top;

    ms_table processes; /* struct failing_process */
    size_t failure_count;
};

struct span {
    uint64_t address;
    uint64_t size;
};

static inline uint64_t end_of(struct span span)
{
    return span.address + span.size;
}

struct segment {
    struct span span;
    const ms_block *first_piece;
    size_t first_block;
    size_t block_count;
    uint64_t free_bytes;
    uint64_t largest_hole;
    bool mapped;     /* a piece of an expandable segment */
    bool is_private; /* of a graph or a MemPool, as the cache analyzer has labelled it */
};

/* Where a pool's blocks lie in its segments. */
struct layout {
    const ms_pool *pool;
    MS_ARRAY(const ms_block *) blocks; /* by address */
    MS_ARRAY(struct segment) segments;
    uint64_t reserved;
    uint64_t largest_hole;
    uint64_t wholly_free;  /* the bytes of segments that hold no block, and could be released */
    uint64_t private_free; /* the free bytes of private pools */
    uint64_t remainders;   /* the bytes at the ends of segments that come from their rounding */
    bool estimated;        /* the segments were not traced, and are guessed from the blocks */
};

/* The bytes that are attributed to a site or a name. */
struct share {
    const ms_site *site;
    const ms_stack *stack;
    const char *name;
    uint64_t blocks;
    uint64_t bytes;
    uint64_t pinned_bytes;
};

typedef MS_ARRAY(struct share) share_list;

enum cause { FRAGMENTATION, CACHED, LEAK, OUTSIDE_POOL, LIMIT, EXHAUSTED };

/* All zero unless a smaller one would have left room for the request. */
struct kv_cache {
    const ms_site *site; /* its largest */
    uint64_t bytes;
    struct share largest_later; /* of the blocks that came after it */
};

/* All that is known of a failure. */
struct evidence {
    const struct request *request;
    const struct moment *moment;
    block_list blocks;
    struct layout layout;
    uint64_t footprint;
    uint64_t device_total; /* these two are 0 if unknown */
    uint64_t device_free;
    uint64_t pool_free;
    uint64_t largest_free; /* the most that one request could have had */
    uint64_t shortfall;
    bool exact;    /* else the shortfall is an upper bound */
    bool at_limit; /* the pool's cap refused it, not the device */
    share_list holders;
    share_list pins;
    share_list cache_makers; /* the sites that made segments, by the free bytes in those */
    share_list outsiders;
    uint64_t outside_bytes;
    uint64_t batch_bytes;     /* of activations, and of the request if it is one */
    uint64_t model_bytes;     /* of weights, gradients and optimizer state */
    uint64_t left_over_bytes; /* of an attempt that failed just before */
    struct kv_cache kv_cache;
    const struct holder *leak_holder; /* each of these may be NULL */
    const struct holder *holder;      /* of what is left over, or else of the most memory */
};

struct diagnosis {
    enum cause cause;
    char *reason;
    char *remedy;
};

/* evidence.c */
struct evidence evidence_of(ms_instance *self, const struct failing_process *known,
                            const struct failure *failure);
void evidence_free(struct evidence *e);

/* Whether the request would fit if the pool gave back its wholly free segments. */
static inline bool fits_after_emptying_cache(const struct evidence *e)
{
    uint64_t room =
        e->at_limit ? excess(e->request->limit_bytes, e->moment->pool_reserved) : e->device_free;
    return e->request->size && e->layout.wholly_free &&
           e->layout.wholly_free + room >= e->request->size;
}

/* kv_cache.c */
/* Needs the blocks, the holders and the shortfall. */
struct kv_cache kv_cache_of(ms_instance *self, const struct evidence *e);

/* passes.c */
bool growth_is_one_pass(ms_instance *self, const struct evidence *e);

/* causes.c */
/* The caller frees its texts. */
struct diagnosis find_cause(ms_instance *self, const struct evidence *e);

/* moment.c */
uint64_t changes_of(const ms_process *process);
/* Takes no time that grows with the live blocks, on average. Free its `neighbours`. */
struct moment moment_now(ms_instance *self, struct failing_process *known,
                         const struct request *request);
/* For each MS_FREE and MS_MOVE of a block, while the process has failures. */
void history_add_block(struct failing_process *known, const ms_event *event);
/* The system and pool blocks that were live on the device then. The caller frees the items. */
block_list blocks_at(const struct failing_process *known, const struct failure *failure);

/* layout.c */
struct layout layout_of(ms_instance *self, const struct failure *failure, const block_list *blocks);
/* The sites whose blocks keep free bytes from going back to the device, the worst first. */
share_list layout_pins(const struct layout *layout);
/* The sites that made its segments, the most free bytes first. */
share_list layout_makers(const struct layout *layout, bool only_wholly_free);
void layout_free(struct layout *layout);

/* holders.c */
/* Counts the block into the share under `key`, which starts as `like`. */
struct share *share_add(ms_map *shares, uint64_t key, struct share like, const ms_block *block);
/* Empties the map into a list. */
share_list shares_listed(ms_map *shares);
/* The lists below leave out segments, which are counted through their pool. */
share_list holders_by_site(const block_list *blocks);
/* Adds up the sites that have one name, as the digest does. There must be a holder. */
struct share largest_line(ms_instance *self, const share_list *holders);
/* Other modules, other processes and what is not traced, the largest first. */
share_list holders_outside(ms_instance *self, const struct failure *failure,
                           const block_list *blocks);

/* lists.c */
/* The caller frees the text of each detail that it adds. It changes the order of the segments. */
void add_lists(struct details *details, struct evidence *e, size_t top);

/* diagnose.c */
void report_failure(ms_instance *self, const struct failing_process *known,
                    const struct failure *failure, size_t top);

/* unseen.c */
/* For a process with no failure and no observer. */
void notice_unseen_refusals(ms_instance *self, ms_process *process);

/* kept_by.c */
/* What keeps the leak that caused the failure, or else the most memory then. NULL if unknown. */
const struct holder *holder_for_failure(ms_instance *self, const struct failing_process *known,
                                        const struct failure *failure, bool is_leak);
/* Says nothing of memory that the program still needs. */
void append_holder(ms_instance *self, char **message, const struct holder *holder, bool is_leak);

#endif
