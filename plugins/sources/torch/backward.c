/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The backward phase. The thread that calls backward() runs the engine's loop until the graph is
 * done, and each device's worker thread runs it for good, so the loop is the phase.
 */
#include "libtorch.h"

#define ENGINE_LOOP "_ZN5torch8autograd6Engine11thread_mainERKSt10shared_ptrINS0_9GraphTaskEE"

void engine_loop(void *engine, const void *task) INTERPOSE(ENGINE_LOOP);

static void leave_phase(ms_probe_event *scope)
{
    scope->kind = MS_SCOPE_END;
    ms_probe_emit(scope);
}

void engine_loop(void *engine, const void *task)
{
    ms_probe_event scope __attribute__((cleanup(leave_phase))) = {
        .kind = MS_SCOPE_BEGIN, .category = LITERAL_KEY("phase"), .name = LITERAL_KEY("backward")};
    ms_probe_emit(&scope);
    TORCH_FUNCTION(engine_loop, ENGINE_LOOP)(engine, task);
}
