/* SPDX-License-Identifier: Apache-2.0 */
/* The block table and its totals, against naive models. */
#include "pipeline.h"
#include "unit.h"

#include <string.h>

enum { CELLS = 5000, CELL = 64, BASE = 4096, SITES = 7 };

static struct bench bench;

static const ms_allocator *allocator(const char *name, uint32_t level)
{
    return ms_allocator_get(bench.core, name, NULL, level);
}

static const ms_stack *call(const ms_stack *caller, uint32_t line, uint32_t flags)
{
    ms_frame frame = {.file = ms_intern(bench.core, "f"), .line = line, .flags = flags};
    return ms_stack_push(bench.core, caller, ms_frame_intern(bench.core, &frame));
}

static ms_block *find(uint64_t address)
{
    return ms_block_find(bench.core, bench.process, address, MS_ANY_LEVEL);
}

struct model {
    uint64_t sizes[CELLS];
    uint64_t by_site[SITES];
    uint64_t at_peak[SITES];
    uint64_t live;
    uint64_t peak;
};

static void toggle(struct model *model, size_t cell, uint64_t size)
{
    ms_event event = {.kind = model->sizes[cell] ? MS_FREE : MS_ALLOC,
                      .thread = bench.thread,
                      .allocator = allocator("P", MS_LEVEL_SYSTEM),
                      .address = BASE + cell * CELL,
                      .size = size,
                      .stack = call(NULL, cell % SITES, 0)};
    uint64_t change = model->sizes[cell] ? -model->sizes[cell] : size;
    ms_publish(bench.core, &event);
    model->sizes[cell] += change;
    model->by_site[cell % SITES] += change;
    model->live += change;
    if (model->live > model->peak) {
        model->peak = model->live;
        memcpy(model->at_peak, model->by_site, sizeof model->at_peak);
    }
}

static void random_traffic_agrees_with_a_model(void)
{
    static struct model model;
    uint64_t seed = 1;
    unsigned wrong = 0;
    bench_open(&bench);
    for (unsigned round = 0; round < 200000; round++) {
        size_t cell = unit_random(&seed) % CELLS;
        bool filling = round / 25000 % 2 == 0; /* so that leaves both split and join */
        if (filling == !model.sizes[cell] || unit_random(&seed) % 16 == 0)
            toggle(&model, cell, 1 + unit_random(&seed) % CELL);
        uint64_t offset = unit_random(&seed) % ((uint64_t)CELLS * CELL);
        const ms_block *block = round > 1000 ? find(BASE + offset) : NULL;
        bool inside = round > 1000 && offset % CELL < model.sizes[offset / CELL];
        wrong += inside ? !block || block->address != BASE + offset / CELL * CELL : block != NULL;
    }
    CU_ASSERT_EQUAL(wrong, 0);
    const ms_pool *pool = bench.process->pools;
    CU_ASSERT(pool->live_bytes == model.live && pool->peak_bytes == model.peak);
    for (const ms_site *site = pool->sites; site; site = site->next) {
        CU_ASSERT_EQUAL(site->live_bytes, model.by_site[site->stack->frame->line]);
        CU_ASSERT_EQUAL(ms_site_peak_bytes(site), model.at_peak[site->stack->frame->line]);
    }
    ms_run_finish(bench.host);
}

static void an_address_finds_its_innermost_block(void)
{
    bench_open(&bench);
    EMIT(&bench, .kind = MS_ALLOC, .allocator = allocator("SEGMENT", MS_LEVEL_SYSTEM),
         .address = 1000, .size = 1000);
    EMIT(&bench, .kind = MS_ALLOC, .allocator = allocator("TENSOR", MS_LEVEL_POOL), .address = 1000,
         .size = 100);
    CU_ASSERT_EQUAL(find(1099)->size, 100);
    CU_ASSERT_EQUAL(find(1100)->size, 1000);
    CU_ASSERT_PTR_NULL(find(2000));
    CU_ASSERT_EQUAL(ms_block_find(bench.core, bench.process, 1000, MS_LEVEL_POOL)->size, 1000);
    ms_run_finish(bench.host);
}

static void spans_moves_reuse_and_strays_keep_the_totals(void)
{
    bench_open(&bench);
    const ms_allocator *pages = allocator("P", MS_LEVEL_SYSTEM);
    EMIT(&bench, .kind = MS_ALLOC, .allocator = pages, .address = 100, .size = 100);
    EMIT(&bench, .kind = MS_ALLOC, .allocator = pages, .address = 200, .size = 100);
    EMIT(&bench, .kind = MS_FREE, .flags = MS_EVENT_SPAN, .allocator = pages, .address = 150,
         .size = 60);
    const ms_pool *pool = bench.process->pools;
    CU_ASSERT(find(149) && !find(150) && !find(209) && find(210) && pool->live_bytes == 140);
    EMIT(&bench, .kind = MS_MOVE, .allocator = pages, .address = 100, .new_address = 900);
    CU_ASSERT(!find(100) && find(949) && pool->live_bytes == 140);
    EMIT(&bench, .kind = MS_ALLOC, .allocator = pages, .address = 900, .size = 1);
    EMIT(&bench, .kind = MS_FREE, .allocator = pages, .address = 5);
    CU_ASSERT(pool->live_bytes == 91 && pool->unmatched_frees == 1 && pool->peak_bytes == 200);
    ms_run_finish(bench.host);
}

static void a_site_is_the_python_frames_where_there_are_any(void)
{
    bench_open(&bench);
    const ms_allocator *pool = allocator("P", MS_LEVEL_SYSTEM);
    for (uint32_t native = 1; native <= 2; native++)
        EMIT(&bench, .kind = MS_ALLOC, .allocator = pool, .address = native, .size = 1,
             .stack = call(call(call(NULL, native, 0), 9, MS_FRAME_PYTHON), native, 0));
    CU_ASSERT(find(1)->site == find(2)->site && find(1)->stack != find(2)->stack);
    CU_ASSERT_PTR_EQUAL(find(1)->site->stack, call(NULL, 9, MS_FRAME_PYTHON));
    ms_run_finish(bench.host);
}

static void a_label_replaces_its_key(void)
{
    bench_open(&bench);
    const ms_name *a = ms_intern(bench.core, "a"), *b = ms_intern(bench.core, "b");
    const ms_label *first = ms_label_with(bench.core, ms_label_with(bench.core, NULL, a, a), b, a);
    EMIT(&bench, .kind = MS_ALLOC, .allocator = allocator("P", MS_LEVEL_SYSTEM), .address = 8,
         .size = 8, .labels = first);
    EMIT(&bench, .kind = MS_LABEL, .address = 12, .labels = ms_label_with(bench.core, NULL, a, b));
    const ms_label *labels = find(8)->labels;
    CU_ASSERT(ms_label_find(labels, a) == b && ms_label_find(labels, b) == a &&
              !labels->next->next);
    ms_run_finish(bench.host);
}

static void allocate_at_line(ms_process *process, uint32_t line, uint64_t address)
{
    const ms_stack *site = call(NULL, line, MS_FRAME_PYTHON);
    ms_publish(bench.core, &(ms_event){.kind = MS_ALLOC,
                                       .process = process,
                                       .allocator = allocator("P", MS_LEVEL_SYSTEM),
                                       .address = address,
                                       .size = 1,
                                       .stack = call(site, 1, 0)});
    const ms_block *block = ms_block_find(bench.core, process, address, MS_ANY_LEVEL);
    CU_ASSERT(block->site->stack == site && block->site->pool->process == process);
}

/* A stack remembers a site, and a folded process's sites go to others. */
static void a_reused_site_belongs_to_its_new_line_alone(void)
{
    enum { PROCESSES = 600, FIRST_FOLDED = 300, LINES = 3 };
    bench_open(&bench);
    for (uint32_t number = 0; number < PROCESSES; number++) {
        /* The later lines are first used by a process that will be folded. */
        uint32_t first_line = number < FIRST_FOLDED ? 1 : 10 + number / 10 * LINES;
        ms_process *brief = ms_process_begin(bench.core, &(ms_process){.pid = 1000 + number});
        for (uint32_t at = 0; at < LINES; at++)
            allocate_at_line(brief, first_line + (at + number) % LINES, at + 1);
        allocate_at_line(bench.process, first_line, number + 1);
        allocate_at_line(brief, first_line, LINES + 1);
        ms_publish(bench.core, &(ms_event){.kind = MS_PROCESS_END, .process = brief});
        CU_ASSERT(brief->folded || number < FIRST_FOLDED);
        if (number % 2)
            allocate_at_line(bench.process, first_line, PROCESSES + number);
    }
    size_t sites = 0;
    for (const ms_site *site = bench.process->pools->sites; site; site = site->next)
        sites++;
    CU_ASSERT_EQUAL(sites, 1 + (PROCESSES - FIRST_FOLDED) / 10);
    ms_run_finish(bench.host);
}

/* An access's `value` is the address of the block that it should find, or 0. */
static void count_right_block(ms_instance *self, void *right, const ms_event *access)
{
    (void)self;
    *(unsigned *)right += (access->block ? access->block->address : 0) == access->value;
}

/* With so many blocks, a batch's searches are made before its allocations and frees. */
static void a_batched_access_sees_the_events_before_it(void)
{
    enum { BLOCKS = 10000, BUSY_BLOCKS = 200, ROUNDS = 50000 };
    static bool live[BLOCKS];
    unsigned accesses = 0, right = 0;
    uint64_t seed = 2;
    bench_open(&bench);
    ms_plugin counter = {.role = MS_ANALYZER};
    ms_subscribe(bench_add(&bench, &counter, 0, &right), MS_KIND(MS_ACCESS), count_right_block);
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t cell = round < BLOCKS ? round : unit_random(&seed) % BUSY_BLOCKS;
        uint64_t address = BASE + cell * CELL;
        ms_event event = {.process = bench.process, .address = address, .size = CELL};
        if (round >= BLOCKS && unit_random(&seed) % 32) {
            event.kind = MS_ACCESS;
            event.address += 1;
            event.value = live[cell] ? address : 0;
            accesses++;
        } else {
            event.kind = live[cell] ? MS_FREE : MS_ALLOC;
            event.allocator = allocator("P", MS_LEVEL_SYSTEM);
            live[cell] = !live[cell];
        }
        ms_publish_soon(bench.core, &event);
    }
    ms_backlog_clear(ms_host_backlog(bench.host));
    CU_ASSERT_EQUAL(right, accesses);
    ms_run_finish(bench.host);
}

UNIT_MAIN("blocks", UNIT(random_traffic_agrees_with_a_model),
          UNIT(a_batched_access_sees_the_events_before_it),
          UNIT(an_address_finds_its_innermost_block),
          UNIT(spans_moves_reuse_and_strays_keep_the_totals),
          UNIT(a_site_is_the_python_frames_where_there_are_any), UNIT(a_label_replaces_its_key),
          UNIT(a_reused_site_belongs_to_its_new_line_alone))
