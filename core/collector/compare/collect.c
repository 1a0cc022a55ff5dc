/* SPDX-License-Identifier: Apache-2.0 */
/* Replays one side through a pipeline whose last stage keeps what a comparison needs. */
#include "capture/run.h"
#include "compare/sides.h"
#include "report/report.h"

#include <stdlib.h>
#include <string.h>

#define MAX_LISTED 8

struct collector {
    struct ms_comparison *comparison;
    int side;
    ms_table trackers;     /* by process */
    ms_table call_numbers; /* by name */
    ms_table sample_sizes; /* by site: the smallest of its samples, or 0 */
    bool has_pool;
};

struct stack_keys {
    uint64_t exact;
    uint64_t loose;
};

static struct ms_side *side_of(const struct collector *collector)
{
    return &collector->comparison->sides[collector->side];
}

static bool is_chosen(const struct ms_choice *choice, const ms_process *process)
{
    return (choice->rank < 0 || choice->rank == process->rank) &&
           (choice->pid < 0 || choice->pid == process->pid) &&
           (!choice->host || !strcmp(choice->host, process->host->text));
}

static bool is_chosen_device(const struct collector *collector, ms_device device)
{
    const char *wanted = side_of(collector)->choice.device;
    return !wanted || !device || !strcmp(wanted, ms_device_text(device).text);
}

static const char *keep(struct collector *collector, char *text)
{
    return ms_arena_keep(&collector->comparison->arena, text);
}

/* ---- Operators and kernels ---- */

static uint32_t call_number(struct collector *collector, const ms_name *name)
{
    uint32_t *known = MS_TABLE_AT(&collector->call_numbers, name ? name->index : 0, uint32_t);
    if (*known)
        return *known - 1;
    struct ms_comparison *all = collector->comparison;
    const char *text = name ? name->text : "N/A";
    *known = (uint32_t)(uintptr_t)ms_map_get(&all->call_numbers, ms_hash_text(text, 0));
    if (!*known) {
        *MS_ARRAY_PUSH(all->call_names) = keep(collector, ms_format("%s", text));
        *known = (uint32_t)all->call_names.count;
        ms_map_put(&all->call_numbers, ms_hash_text(text, 0), (void *)(uintptr_t)*known);
    }
    return *known - 1;
}

static struct ms_call_tracker *tracker_of(struct collector *collector, const ms_process *process)
{
    return MS_TABLE_AT(&collector->trackers, process->index, struct ms_call_tracker);
}

static void on_process(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct collector *collector = state;
    struct ms_side *side = side_of(collector);
    struct ms_call_tracker *tracker = tracker_of(collector, event->process);
    bool chosen = is_chosen(&side->choice, event->process);
    if (tracker->sequence && !chosen) /* its rank has changed */
        for (int level = 0; level < MS_CALL_LEVELS; level++)
            tracker->sequence->calls[level].count = 0;
    if (event->kind == MS_PROCESS_END || !chosen) {
        ms_calls_stop(tracker);
        *tracker = (struct ms_call_tracker){0};
        return;
    }
    if (tracker->sequence) {
        tracker->sequence->rank = event->process->rank;
        return;
    }
    struct ms_sequence *sequence = ms_alloc(1, sizeof *sequence);
    *sequence = (struct ms_sequence){event->process->rank, event->process->pid};
    *MS_ARRAY_PUSH(side->sequences) = sequence;
    tracker->sequence = sequence;
}

static uint64_t *sample_size_of(struct collector *collector, const ms_site *site)
{
    return MS_TABLE_AT(&collector->sample_sizes, site->index, uint64_t);
}

static void on_call(ms_instance *self, void *state, const ms_event *event)
{
    struct collector *collector = state;
    struct ms_call_tracker *tracker = tracker_of(collector, event->process);
    if (event->kind == MS_ALLOC && event->pool->sampled &&
        ms_label_find(event->labels, ms_intern(self, MS_ESTIMATED))) {
        uint64_t *known = sample_size_of(collector, event->block->site);
        *known = *known && *known < event->size ? *known : event->size;
    }
    if (event->pool && ms_pool_is_approximate(event->pool))
        return;
    if (tracker->sequence && is_chosen_device(collector, event->device))
        ms_calls_track(tracker, event,
                       event->kind > MS_FREE ? call_number(collector, event->name) : 0);
}

/* ---- Pools, owners and sites ---- */

static void add_holder(struct collector *collector, const ms_pool *pool, ms_device device,
                       struct ms_holder holder, uint64_t peak, uint64_t live)
{
    struct ms_holders *all = &collector->comparison->holders;
    holder.pool = keep(collector, ms_format("%s", pool ? pool->allocator->name->text : ""));
    holder.key = ms_hash_text(holder.pool, holder.key);
    holder.loose_key = holder.loose_key ? ms_hash_text(holder.pool, holder.loose_key) : 0;
    holder.device[collector->side] = device;
    holder.on[collector->side] = (struct ms_held_bytes){peak, live, true};
    *MS_ARRAY_PUSH(*all) = holder;
}

/* Folders are left out, since the two runs may come from different checkouts. */
static struct stack_keys keys_of(const ms_stack *stack)
{
    struct stack_keys keys = {0, 1};
    for (; stack; stack = stack->caller) {
        const ms_frame *frame = stack->frame;
        const ms_name *place = frame->file ? frame->file : frame->module;
        keys.loose = ms_hash_text(frame->function ? frame->function->text : "",
                                  ms_hash_text(place ? basename(place->text) : "", keys.loose));
        keys.exact = ms_scatter(keys.exact + keys.loose + frame->line + (frame->offset << 24));
    }
    return keys;
}

static char *stack_text(const ms_stack *stack)
{
    char *text;
    size_t size;
    FILE *out = ms_checked(open_memstream(&text, &size));
    for (; stack; stack = stack->caller) {
        char *frame = ms_frame_text(stack->frame);
        fprintf(out, "%s%s", frame, stack->caller ? "\n" : "");
        free(frame);
    }
    fclose(out);
    return ms_checked(text);
}

/* One line of the user's often has many sites under it, which the library calls tell apart. */
static char *site_name(const ms_site *site)
{
    char *name = ms_line_text(site->pool, site->stack), *inner = ms_frame_text(site->stack->frame);
    if (site->stack->frame->flags & MS_FRAME_PYTHON &&
        ms_stack_lead(site->stack) != site->stack->frame && !strstr(name, inner))
        ms_append(&name, " in ", "%s", inner);
    free(inner);
    return name;
}

static void add_site(struct collector *collector, const ms_site *site)
{
    const ms_pool *pool = site->pool;
    struct ms_holder holder = {
        MS_BY_SITE, .order = site->index, .sample_size = *sample_size_of(collector, site),
        .holds_segments = pool->segment_blocks && pool->segment_blocks == pool->live_blocks};
    if (site->stack) {
        struct stack_keys keys = keys_of(site->stack);
        holder.key = keys.exact;
        holder.loose_key = keys.loose;
        holder.name = keep(collector, site_name(site));
        holder.stack = keep(collector, stack_text(site->stack));
    } else {
        holder.name = keep(collector, ms_site_text(site));
        holder.key = ms_hash_text(holder.name, site->size);
    }
    holder.name_key = ms_hash_text(
        holder.name, ms_hash_text(pool->allocator->name->text, pool->device == MS_CPU));
    add_holder(collector, pool, pool->device, holder, ms_site_peak_bytes(site), site->live_bytes);
}

static void add_pool(struct collector *collector, const ms_pool *pool)
{
    collector->has_pool = true;
    struct ms_holder holder = {MS_BY_POOL};
    for (const ms_site *site = pool->sites; site; site = site->next) {
        holder.sample_size = holder.sample_size ?: *sample_size_of(collector, site);
        if (site->live_bytes || ms_site_peak_bytes(site))
            add_site(collector, site);
    }
    add_holder(collector, pool, pool->device, holder, pool->peak_bytes, pool->live_bytes);
}

static void on_finding(ms_instance *self, void *state, const ms_event *event)
{
    struct collector *collector = state;
    const ms_finding *finding = event->finding;
    const ms_question *question = ms_question_of_kind(ms_host_core(self->host), finding->kind);
    bool is_owner = question && !strcmp(question->topic, MS_TOPIC_OWNERS);
    bool is_part = question && !strcmp(question->topic, MS_TOPIC_PARTS);
    if (!(is_owner || is_part) || !finding->subject || !finding->process ||
        !is_chosen(&side_of(collector)->choice, finding->process) ||
        !is_chosen_device(collector, finding->device))
        return;
    const ms_detail *live = ms_detail_find(finding, MS_OWNER_END_BYTES);
    struct ms_holder holder = {is_owner ? MS_BY_OWNER : MS_BY_MODULE,
                               .name = keep(collector, ms_format("%s", finding->subject)),
                               .key = ms_hash_text(finding->subject, 0)};
    /* The outermost part is a class, which changes when the program wraps its model. */
    if (is_part)
        holder.loose_key =
            ms_hash_text(finding->subject + strcspn(finding->subject, "."), MS_BY_MODULE);
    add_holder(collector, finding->pool, finding->device, holder, finding->bytes,
               live ? (uint64_t)live->integer : 0);
}

/* ---- The stage ---- */

static void on_warning(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct ms_side *side = side_of(state);
    side->incomplete |= event->kind == MS_LOSS;
    bool qualifies_figures = event->name && (!strcmp(event->name->text, "size_cap") ||
                                             !strcmp(event->name->text, "rounded_times"));
    if (event->text && (event->kind == MS_LOSS || qualifies_figures))
        ms_error("%s: %s", side->operand, event->text);
}

static void start(ms_instance *self, void *state)
{
    (void)state;
    ms_subscribe(self, MS_KIND(MS_PROCESS_BEGIN) | MS_KIND(MS_PROCESS_END) | MS_KIND(MS_RANK),
                 on_process);
    ms_subscribe(self,
                 MS_KIND(MS_ALLOC) | MS_KIND(MS_FREE) | MS_KIND(MS_OP_BEGIN) | MS_KIND(MS_OP_END) |
                     MS_KIND(MS_KERNEL_BEGIN) | MS_KIND(MS_LAUNCH),
                 on_call);
    ms_subscribe(self, MS_KIND(MS_FINDING), on_finding);
    ms_subscribe(self, MS_KIND(MS_LOSS) | MS_KIND(MS_NOTICE), on_warning);
}

static void refuse_choice(ms_instance *self, const struct ms_side *side)
{
    ms_error("%s matches no memory that was traced%s", side->operand,
             ms_processes(self) ? "; it has:" : "");
    size_t listed = 0;
    for (const ms_process *process = ms_processes(self); process; process = process->next) {
        if (!process->pools || listed++ >= MAX_LISTED)
            continue;
        char *rank = process->rank < 0 ? NULL : ms_format("rank=%d,", process->rank);
        ms_error("  @%spid=%u,host=%s,device=%s", rank ? rank : "", process->pid,
                 process->host->text, ms_device_text(process->pools->device).text);
        free(rank);
    }
    if (listed > MAX_LISTED)
        ms_error("  and %zu more", listed - MAX_LISTED);
}

static void finish(ms_instance *self, void *state)
{
    struct collector *collector = state;
    const struct ms_side *side = side_of(collector);
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            if (is_chosen(&side->choice, process) && is_chosen_device(collector, pool->device))
                add_pool(collector, pool);
    if (!collector->has_pool)
        refuse_choice(self, side);
}

static const ms_plugin stage_plugin = {
    .abi = MS_ABI,
    .size = sizeof(ms_plugin),
    .name = "compare",
    .role = MS_SINK,
    .flags = MS_PLUGIN_SEES_HIDDEN,
    .open = start,
    .finish = finish,
};

static ms_refusal build_pipeline(struct ms_pipeline *pipeline, const struct ms_pipeline *settings)
{
    ms_refusal refusal = ms_pipeline_init(pipeline, settings->search_path)
                             ?: ms_pipeline_read(pipeline, "compare") ?: ms_use_readers(pipeline);
    pipeline->output = NULL;
    pipeline->quiet = true;
    return refusal;
}

bool ms_side_collect(struct ms_comparison *comparison, int side, const struct ms_pipeline *settings)
{
    struct collector collector = {comparison, side};
    struct ms_stage stage = {&stage_plugin, "compare", .state = &collector};
    struct ms_pipeline pipeline = {0};
    ms_refusal refusal = build_pipeline(&pipeline, settings);
    int status = MS_STATUS_FAILED;
    if (refusal) {
        ms_error("%s", refusal);
    } else {
        ms_pipeline_insert(&pipeline, &stage);
        status = ms_run_replay(&pipeline, (ms_list){&comparison->sides[side].path, 1});
    }
    free(refusal);
    ms_pipeline_free(&pipeline);
    ms_table_free(&collector.trackers);
    ms_table_free(&collector.call_numbers);
    ms_table_free(&collector.sample_sizes);
    return collector.has_pool && (status == 0 || comparison->sides[side].incomplete);
}
