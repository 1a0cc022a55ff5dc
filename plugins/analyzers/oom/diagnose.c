/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a failure into its finding. */
#include "oom.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MIN_TRACED_PART 4 /* of the resident set, for advice after a kill */

static const char *const cause_names[] = {
    [FRAGMENTATION] = "fragmentation", [CACHED] = "cached", [LEAK] = "leak",
    [OUTSIDE_POOL] = "outside_pool",   [LIMIT] = "limit",   [EXHAUSTED] = "exhausted",
};

/* A worker's stack has the node as a frame with no place. Else its method is among the frames. */
static char *autograd_node_of(const ms_stack *stack)
{
    for (; stack; stack = stack->caller) {
        const ms_frame *frame = stack->frame;
        const char *text = frame->function ? frame->function->text : "";
        const char *end = ms_starts_with(text, "torch::autograd::") ? strstr(text, "::apply(")
                          : frame->file || frame->module            ? NULL
                                                                    : strchr(text, 0);
        const char *colon = end ? memrchr(text, ':', (size_t)(end - text)) : NULL;
        const char *start = colon ? colon + 1 : text;
        char *name = end ? ms_format("%.*s", (int)(end - start), start) : NULL;
        if (name && (strstr(name, "Backward") || !strcmp(name, "AccumulateGrad")))
            return name;
        free(name);
    }
    return NULL;
}

static char *describe_failure(const struct evidence *e, const char *node)
{
    const struct request *request = e->request;
    char *step = ms_format("%s%s", request->step ? " " : "",
                           ms_step_text(request->process, request->step).text);
    char *text;
    if (request->size) {
        char *line = request->stack ? ms_line_text(e->moment->pool, request->stack) : NULL;
        if (line && node && !strstr(line, node))
            ms_append(&line, " ", "in %s", node);
        text = ms_format("A request%s%s for %s%s failed on %s%s, %s%s short", line ? " at " : "",
                         line ?: "", request->is_piece ? "at least " : "", BYTES(request->size),
                         ms_device_text(request->device).text, step,
                         !e->exact           ? "up to "
                         : request->is_piece ? "at least "
                                             : "",
                         BYTES(e->shortfall));
        free(line);
    } else if (request->thread || request->pool) {
        text = ms_format("A request failed on %s%s", ms_device_text(request->device).text, step);
    } else if (request->process->killer_pid) {
        text = ms_format("The process was killed by process %" PRIu32 " of the job%s",
                         request->process->killer_pid, step);
    } else if (request->process->oom_killed) {
        const ms_process *process = request->process;
        text = ms_format("The process was killed by the kernel's OOM killer%s", step);
        if (process->memory_limit_bytes)
            ms_append(&text, ", ", "at %s of %s",
                      process->limited_by_container ? "the container's limit"
                                                    : "the machine's memory",
                      BYTES(process->memory_limit_bytes));
        if (process->resident_bytes)
            ms_append(&text, ", ", "with %s resident", BYTES(process->resident_bytes));
    } else {
        uint64_t resident = request->process->resident_bytes;
        text = ms_format(
            "The process was killed by SIGKILL%s%s%s%s, perhaps because memory ran out", step,
            resident ? " with " : "", resident ? BYTES(resident) : "", resident ? " resident" : "");
    }
    free(step);
    return text;
}

static void add_figures(struct details *details, const struct evidence *e)
{
    const struct request *request = e->request;
    const struct leaks *leaks = &e->moment->leaks;
    detail_integer(details, "request_bytes", least(request->size, INT64_MAX));
    detail_integer(details, "largest_free_bytes", e->largest_free);
    detail_integer(details, "shortfall_bytes", least(e->shortfall, INT64_MAX));
    detail_integer(details, "step", request->step);
    detail_integer(details, "allocated_bytes", e->moment->pool_bytes);
    detail_integer(details, "reserved_bytes", e->moment->pool_reserved);
    if (request->driver_bytes)
        detail_integer(details, "driver_bytes", request->driver_bytes);
    if (request->is_piece)
        detail_integer(details, "request_is_lower_bound", 1);
    if (request->limit_bytes)
        detail_integer(details, "limit_bytes", request->limit_bytes);
    if (e->left_over_bytes)
        detail_integer(details, "left_over_bytes", e->left_over_bytes);
    if (e->kv_cache.bytes)
        detail_integer(details, "kv_cache_bytes", e->kv_cache.bytes);
    if (e->device_total) {
        detail_integer(details, "device_total_bytes", e->device_total);
        detail_integer(details, "device_free_bytes", e->device_free);
    }
    if (!request->size && request->process->resident_bytes)
        detail_integer(details, "resident_bytes", request->process->resident_bytes);
    if (request->call)
        detail_text(details, "call", request->call->text);
    if (leaks->bytes) {
        detail_text(details, "leak_site", leaks->site->text);
        detail_integer(details, "leaked_bytes", leaks->bytes);
    }
    if (leaks->rate > 0)
        detail_real(details, leaks->stepped ? "bytes_per_step" : "bytes_per_second", leaks->rate);
    detail_integer(details, "segment_count", e->layout.segments.count);
    detail_integer(details, "segments_estimated", e->layout.estimated);
}

static char *segments_title(const struct layout *layout)
{
    size_t count = layout->segments.count;
    char *part = count > MAX_SEGMENTS ? ms_format("%d emptiest of the ", MAX_SEGMENTS) : NULL;
    char *title = ms_format(
        "The %spool's %s segment%s%s", part ?: "", ms_count_text(count).text, plural(count),
        layout->estimated ? ", estimated from the addresses of its blocks" : "");
    free(part);
    return title;
}

/* The line to change. A kill has no stack of its own, so it shows where the memory went. */
static const ms_stack *stack_of(const struct evidence *e, enum cause cause)
{
    if (cause == LEAK && e->moment->leaks.stack)
        return e->moment->leaks.stack;
    bool has_own = e->request->size || e->request->stack || !e->holders.count;
    return has_own ? e->request->stack : e->holders.items->stack;
}

/* A leak comes first, as the request that failed is then only the last of many. */
static char *message_of(const struct evidence *e, const struct diagnosis *diagnosis,
                        const char *node)
{
    char *failure = describe_failure(e, node);
    char *message = diagnosis->cause == LEAK ? ms_format("%s. %s.", diagnosis->reason, failure)
                                             : ms_format("%s: %s.", failure, diagnosis->reason);
    free(failure);
    return message;
}

void report_failure(ms_instance *self, const struct failing_process *known,
                    const struct failure *failure, size_t top)
{
    struct evidence e = evidence_of(self, known, failure);
    const struct request *request = e.request;
    bool killed = !request->size && !request->thread && !request->pool;
    bool intended = killed && request->process->killer_pid;
    /* Advice on the traced blocks cannot help where they are a small part of the process. */
    bool explained = !killed || request->device != MS_CPU ||
                     e.moment->footprint >= request->process->resident_bytes / MIN_TRACED_PART;
    struct diagnosis diagnosis = find_cause(self, &e);
    enum cause cause = diagnosis.cause;
    char *node = autograd_node_of(request->stack);
    char *message = message_of(&e, &diagnosis, node);
    const struct holder *holder = cause == LEAK ? e.leak_holder : e.holder;
    append_holder(self, &message, holder, cause == LEAK);
    char *title = segments_title(&e.layout);
    const ms_chart charts[] = {
        {"request_bytes", MS_CHART_FIGURE, "requested"},
        {"shortfall_bytes", MS_CHART_FIGURE, e.exact ? "short" : "short, at most"},
        {"largest_free_bytes", MS_CHART_FIGURE, "largest free piece"},
        {"allocated_bytes", MS_CHART_FIGURE, "allocated in the pool"},
        {"reserved_bytes", MS_CHART_FIGURE, "reserved by the pool"},
        {"device_total_bytes", MS_CHART_FIGURE, "size of the device"},
        {"segments", MS_CHART_SEGMENTS, title},
        {cause == FRAGMENTATION ? "pinning_sites" : NULL, MS_CHART_TREE,
         "Free bytes that each line pins", "pinned_bytes"},
        {cause == CACHED ? "cache_sites" : NULL, MS_CHART_TREE, "Free segments that each line made",
         "pinned_bytes"},
        {"top_holders", MS_CHART_TREE, "Largest holders at that moment"},
        {"outside_holders", MS_CHART_TREE, "Held outside the pool"},
    };
    struct details details = {0};
    detail_text(&details, "cause", cause_names[cause]);
    detail_integer(&details, "failures", failure->count);
    if (intended)
        detail_integer(&details, "intended", 1);
    char *asked_at = request->stack ? ms_line_text(e.moment->pool, request->stack) : NULL;
    if (asked_at)
        detail_text(&details, "request_line", asked_at);
    if (node)
        detail_text(&details, "autograd_node", node);
    if (holder)
        holder_add_details(self, holder, &details);
    add_figures(&details, &e);
    size_t first_list = details.count;
    add_lists(&details, &e, top);
    report_with(self,
                (ms_finding){.kind = "oom",
                             .severity = intended ? MS_INFO : MS_PROBLEM,
                             .message = message,
                             .process = request->process,
                             .pool = e.moment->pool,
                             .device = request->device,
                             .blocks = request->size != 0,
                             .bytes = request->size,
                             .stack = stack_of(&e, cause),
                             .time = request->time,
                             .subject = cause_names[cause],
                             .remedy = explained && !intended ? diagnosis.remedy : NULL,
                             .charts = charts,
                             .chart_count = intended ? 0 : MS_COUNT(charts)},
                &details);
    for (size_t i = first_list; i < details.count; i++)
        free((char *)details.items[i].text);
    free(asked_at);
    free(node);
    free(title);
    free(message);
    free(diagnosis.reason);
    free(diagnosis.remedy);
    evidence_free(&e);
    ms_progress(self, "diagnosing a failed request", 0, 0);
}
