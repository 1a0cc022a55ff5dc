/* SPDX-License-Identifier: Apache-2.0 */
/* The title of the digest and the page: the command, and the size of the run. */
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE };

static uint64_t sum_of_peaks(const ms_process *process)
{
    uint64_t bytes = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        bytes += pool->peak_bytes;
    return bytes;
}

/* A launcher that called exec is not the program, though it may have a small heap. */
static const ms_process *find_program(const ms_process *first)
{
    const ms_process *program = first;
    for (const ms_process *process = first; process; process = process->next)
        if (program->ending == MS_ENDING_EXEC && process->pid == program->pid &&
            sum_of_peaks(process) >= sum_of_peaks(program))
            program = process;
    return program;
}

/* The user typed `torchrun`, and the kernel made it `/env/bin/python /env/bin/torchrun`. */
static const char *without_interpreter(const char *command)
{
    char *words = ms_format("%s", command), *rest = words;
    const char *interpreter = strsep(&rest, " ");
    const char *script = strsep(&rest, " ");
    if (script && ms_starts_with(basename(interpreter), "python") && ms_is_command_script(script))
        command += basename(script) - words;
    free(words);
    return command;
}

static const char *command_text(ms_instance *core)
{
    const ms_process *program = find_program(ms_processes(core));
    if (program && program->command->length)
        return without_interpreter(program->command->text);
    ms_list inputs = ms_inputs(core);
    return inputs.count ? ms_intern(core, inputs.items[0])->text : "";
}

static char *running_text(const struct ms_ledger *ledger)
{
    double seconds = (double)ms_time_in_run(ledger, ledger->now) / MS_NS_PER_SECOND;
    return seconds < 2 * MINUTE ? ms_format("running for %.3g s", seconds)
           : seconds < 2 * HOUR ? ms_format("running for %.0f min", seconds / MINUTE)
                                : ms_format("running for %.1f h", seconds / HOUR);
}

json_t *ms_title_json(const struct ms_builder *builder)
{
    const struct ms_ledger *ledger = builder->core->ledger;
    char *facts = ms_job_runs(&builder->results) ? running_text(ledger) : NULL;
    if (builder->rank_count > 1)
        ms_append(&facts, ", ", "%s ranks", ms_count_text(builder->rank_count).text);
    if (builder->process_count > 1 && builder->process_count > builder->rank_count)
        ms_append(&facts, ", ", "%s processes", ms_count_text(builder->process_count).text);
    uint32_t steps = ms_most_steps(ledger->first_process);
    if (steps)
        ms_append(&facts, ", ", "%s step%s", ms_count_text(steps).text, ms_plural(steps));
    uint64_t events = ledger->event_count;
    ms_append(&facts, ", ", "%s event%s", ms_count_text(events).text, ms_plural(events));
    return json_pack("{ss so}", "command", command_text(builder->core), "facts",
                     ms_json_text(facts));
}
