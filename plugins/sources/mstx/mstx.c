/* SPDX-License-Identifier: Apache-2.0 */
/* The mstx source: names its probe to the program, and hands each message to its domain. */
#include "../../common/sources/builtin_pools.h"
#include "domain.h"
#include "frameworks.h"

#include <memscope/shards.h>

#include <stdlib.h>
#include <string.h>

/* torch_npu and MindSpore report their pools only when a file of this name is preloaded. */
#define PROBE "libascend_kernel_hook.so"
#define TOOL_VARIABLE "MSTX_INJECTION_PATH"
#define SMALLEST_SEGMENT (2 << 20)

struct process {
    ms_map domains; /* by the index of the name */
    bool runs_torch_npu;
};

void domain_publish(const struct context *context, ms_kind kind, ms_device device, uint64_t address,
                    uint64_t size)
{
    const ms_message *message = context->message;
    ms_publish(context->self, &(ms_event){.kind = kind,
                                          .device = device,
                                          .time = message->time,
                                          .thread = message->thread,
                                          .allocator = context->domain->allocator,
                                          .address = address,
                                          .size = size,
                                          .stack = kind == MS_ALLOC ? message->stack : NULL});
}

/* A custom domain must not add its blocks to a pool of another source. */
static const ms_allocator *custom_allocator(ms_instance *self, const char *name)
{
    bool clashes = !*name;
    for (size_t i = 0; i < MS_COUNT(builtin_pools); i++)
        clashes |= strcmp(name, builtin_pools[i].name) == 0;
    char *pool = ms_format("%s%s", clashes ? "mstx:" : "", name);
    const ms_allocator *allocator = ms_allocator_get(self, pool, NULL, MS_LEVEL_POOL);
    free(pool);
    return allocator;
}

static struct domain *new_domain(ms_instance *self, const char *name)
{
    struct domain *domain = ms_alloc(1, sizeof(*domain));
    domain->convention = &plain_convention;
    if (strcmp(name, WORKSPACE_DOMAIN) == 0) {
        domain->convention = &workspace_convention;
        domain->allocator = ms_allocator_get(self, WORKSPACE_POOL, NULL, MS_LEVEL_POOL);
    } else if (strcmp(name, ATB_DOMAIN) == 0) {
        domain->allocator = ms_allocator_get(self, "ATB", NULL, MS_LEVEL_NESTED);
        domain->replaces_overlapped = true;
    } else {
        domain->allocator = custom_allocator(self, name);
    }
    domain->state = ms_alloc(1, domain->convention->state_size);
    return domain;
}

static void receive(ms_instance *self, void *state, const ms_message *message)
{
    const struct mstx_message *call = message->data;
    if (message->size != sizeof(*call))
        return;
    if (is_failure(call))
        return publish_mindspore_failure(self, message);
    const ms_name *name = ms_name_of_key(self, call->domain);
    if (!name)
        return;
    ms_map *domains = &MS_TABLE_AT(state, message->thread->process->index, struct process)->domains;
    struct domain *domain = ms_map_get(domains, name->index);
    if (!domain)
        ms_map_put(domains, name->index, domain = new_domain(self, name->text));
    domain->convention->apply(&(struct context){self, domain, message, call}, domain->state);
}

static void forget_domain(void *item)
{
    struct domain *domain = item;
    domain->convention->forget(domain->state);
    free(domain->state);
    free(domain);
}

static void forget_process(ms_instance *self, void *state, const ms_event *event)
{
    struct process *process = MS_TABLE_AT(state, event->process->index, struct process);
    if (process->runs_torch_npu)
        explain_missing_pool(self, event->process);
    ms_map_free(&process->domains, forget_domain);
}

static void look_for_torch_npu(ms_instance *self, void *state, const ms_event *event)
{
    if (event->allocator->level != MS_LEVEL_SYSTEM || event->size < SMALLEST_SEGMENT)
        return;
    struct process *process = MS_TABLE_AT(state, event->process->index, struct process);
    process->runs_torch_npu = process->runs_torch_npu || is_torch_npu_segment(self, event->block);
}

/* mstx serves one tool, so one that the user has named keeps its place. */
static void name_tool(ms_instance *self)
{
    const char *chosen = getenv(TOOL_VARIABLE);
    if (chosen && *chosen && strcmp(basename(chosen), PROBE) != 0) {
        ms_notice(self, NULL, "mstx",
                  "%s names another tool, %s, which gets the program's marks, steps and pools; "
                  "unset it to see them",
                  TOOL_VARIABLE, chosen);
        return;
    }
    const char *plugin = ms_plugin_path(self);
    char *probe = ms_format("%.*s%s", (int)(basename(plugin) - plugin), plugin, PROBE);
    ms_program_setenv(self, TOOL_VARIABLE, probe);
    free(probe);
    ms_subscribe(self, MS_KIND(MS_ALLOC), look_for_torch_npu);
}

static void start(ms_instance *self, void *state)
{
    ms_table_bind(self, state, MS_PER_PROCESS, sizeof(struct process));
    ms_allow_shards(self, NULL, NULL);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), forget_process);
    if (ms_is_live(self))
        name_tool(self);
}

static void stop(ms_instance *self, void *state)
{
    (void)self;
    ms_table_free(state);
}

MS_PLUGIN(.name = "mstx",
          .help = "mstx marks, ranges and steps, and the pools of torch_npu, MindSpore and ATB",
          .role = MS_SOURCE, .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(ms_table),
          .probe = PROBE, .open = start, .receive = receive, .close = stop);
