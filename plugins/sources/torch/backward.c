/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The backward pass. The thread that calls backward() runs the engine's loop until the graph is
 * done, and each device's worker thread never leaves it, so the loop is the phase. A worker has no
 * frame of the program, so it is given the stack of the thread whose graph it is running.
 */
#include "libtorch.h"

#include <memscope/caller.h>

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define ENGINE "_ZN5torch8autograd6Engine"
#define ENGINE_LOOP ENGINE "11thread_mainERKSt10shared_ptrINS0_9GraphTaskEE"
#define PREPARE_GRAPH ENGINE "20compute_dependenciesEPNS0_4NodeERNS0_9GraphTaskEm"
#define RUN_NODE                                                                                   \
    ENGINE "17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS" \
           "2_INS0_10ReadyQueueEE"

#define MAX_PASSES 128 /* that are running at one time, nested or on several threads */

/* A std::shared_ptr<GraphTask>, by reference. */
typedef const void *const *graph_pointer;

void engine_loop(void *engine, graph_pointer graph) INTERPOSE(ENGINE_LOOP);
void prepare_graph(void *engine, void *root, const void *graph, uint64_t order)
    INTERPOSE(PREPARE_GRAPH);
void run_node(void *engine, graph_pointer graph, const void *node, void *inputs, const void *queue)
    INTERPOSE(RUN_NODE);

/* A call of backward() or grad(). The engine's queues order a worker's reads after the writes. */
static struct pass {
    const void *_Atomic graph; /* NULL in an unused slot */
    pthread_t thread;
    ms_key stack;
} passes[MAX_PASSES];

static struct pass *pass_of(const void *graph)
{
    for (struct pass *pass = passes; graph && pass < passes + MAX_PASSES; pass++)
        if (atomic_load_explicit(&pass->graph, memory_order_relaxed) == graph)
            return pass;
    return NULL;
}

static struct pass *add_pass(const void *graph)
{
    for (struct pass *pass = passes; pass < passes + MAX_PASSES; pass++)
        if (atomic_compare_exchange_strong(&pass->graph, &(const void *){NULL}, graph))
            return pass;
    return NULL;
}

/* The caller's own loop would be too late: by then a worker may have begun. */
void prepare_graph(void *engine, void *root, const void *graph, uint64_t order)
{
    TORCH_FUNCTION(prepare_graph, PREPARE_GRAPH)(engine, root, graph, order);
    struct pass *pass = pass_of(graph) ?: add_pass(graph);
    if (pass) {
        pass->thread = pthread_self();
        pass->stack = ms_probe_stack();
    }
}

/* The last identifier in the mangled name of the node's class, such as MmBackward0. */
static ms_key node_name(const void *node)
{
    const char *const *type_info = (*(const char *const *const *const *)node)[-1];
    const char *name = NULL;
    size_t length = 0;
    for (const char *at = type_info[1]; *at;) {
        if (isdigit((unsigned char)*at)) {
            size_t stated = strtoul(at, (char **)&name, 10);
            length = strnlen(name, stated);
            at = name + length;
        } else {
            at++;
        }
    }
    return ms_probe_name(name, length);
}

static void restore_caller(const ms_probe_caller *caller)
{
    ms_probe_set_caller(*caller);
}

void run_node(void *engine, graph_pointer graph, const void *node, void *inputs, const void *queue)
{
    typeof(run_node) *real = TORCH_FUNCTION(run_node, RUN_NODE);
    const struct pass *pass = pass_of(*graph);
    if (!pass || pthread_equal(pass->thread, pthread_self()))
        return real(engine, graph, node, inputs, queue);
    ms_probe_caller outer __attribute__((cleanup(restore_caller))) =
        ms_probe_set_caller((ms_probe_caller){pass->stack, node_name(node)});
    real(engine, graph, node, inputs, queue);
    (void)outer;
}

static void mark_phase(ms_kind edge)
{
    ms_probe_emit(&(ms_probe_event){
        .kind = edge, .category = ASCEND_KEY("phase"), .name = ASCEND_KEY("backward")});
}

static void leave_loop(const void *const *graph)
{
    mark_phase(MS_SCOPE_END);
    struct pass *pass = pass_of(*graph);
    if (pass)
        pass->graph = NULL;
}

void engine_loop(void *engine, graph_pointer graph)
{
    const void *running __attribute__((cleanup(leave_loop))) = *graph;
    mark_phase(MS_SCOPE_BEGIN);
    TORCH_FUNCTION(engine_loop, ENGINE_LOOP)(engine, graph);
    (void)running;
}
