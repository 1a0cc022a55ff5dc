/* SPDX-License-Identifier: Apache-2.0 */
/* When a growth fills its device, or reaches the host's memory limit. */
#include "leak.h"

#define REAL_STEP 0.001 /* seconds; the time of a quicker step says nothing of a real job */
#define URGENT_SECONDS (30 * 86400)
#define YEAR_SECONDS (365 * 86400)

/* A forecast is good for two digits. */
static double roughly(double value)
{
    double unit = 1;
    while (value >= 100 * unit)
        unit *= 10;
    return (double)(uint64_t)(value / unit + 0.5) * unit;
}

/* A job that has gone on after a failure has caught it. */
static bool has_run_out(struct leak *leak, const ms_process *process)
{
    return has_failed_in_step(leak, process) &&
           (process_state(leak, process)->steps.stepped || process->end_time);
}

struct forecast forecast_on_host(struct leak *leak, const ms_process *process, double rate)
{
    double seconds = resident_seconds_left(&process_state(leak, process)->resident, process, rate);
    return (struct forecast){process, MS_CPU, seconds, 1,
                             .has_run_out = has_run_out(leak, process)};
}

/* The host's pools all take from one limit. */
static double rate_of_leaks(const row_list *rows, const struct growth *like)
{
    double rate = 0;
    for (size_t at = 0; at < rows->count; at++) {
        const struct growth *other = &rows->items[at].total;
        bool same_memory = other->pool == like->pool ||
                           (other->pool->device == MS_CPU && like->pool->device == MS_CPU);
        rate +=
            other->is_leak && same_memory && other->per_step == like->per_step ? other->rate : 0;
    }
    return rate;
}

/* The device is full when the pool's peak has used up its cache and the device's free memory. */
struct forecast forecast_of(struct leak *leak, const row_list *rows, const struct growth *of)
{
    const ms_pool *pool = of->pool;
    const ms_device_totals *device = pool->device_totals;
    const struct process_state *process = process_state(leak, pool->process);
    double step = (double)excess(process->steps.boundary_time, process->first_step_time) / 1e9 /
                  (double)(excess(process->steps.completed, process->first_step) + 1);
    double unit = !of->per_step ? 1 : process->has_no_times ? 0 : step;
    struct forecast forecast = {pool->process, pool->device, -1,
                                unit,          of->per_step, has_run_out(leak, pool->process)};
    bool is_burst = !of->per_step && of->curve_end && of->curve_end < SHORT_RUN_MS * NS_PER_MS;
    double rate = of->is_leak && !is_burst ? rate_of_leaks(rows, of) : 0;
    if (rate > 0 && device->total_bytes) {
        uint64_t others = excess(device->used_bytes, ms_pool_footprint(pool));
        uint64_t used = device->untraced_bytes + others + pool->peak_bytes;
        forecast.units = (double)excess(device->total_bytes, used) / rate;
    } else if (pool->device == MS_CPU && unit > 0) {
        forecast.units = forecast_on_host(leak, pool->process, rate / unit).units / unit;
    }
    return forecast;
}

static bool meets_limit(struct forecast forecast)
{
    return forecast.units >= 0 && forecast.device == MS_CPU && forecast.process->memory_limit_bytes;
}

static const struct time_unit {
    double seconds;
    const char *name;
} time_units[] = {{1, "s"}, {60, "min"}, {3600, "h"}, {86400, "days"}};

/* The largest of which there are at least two. */
static const struct time_unit *unit_for(double seconds)
{
    const struct time_unit *unit = &time_units[MS_COUNT(time_units) - 1];
    while (unit > time_units && seconds < 2 * unit->seconds)
        unit--;
    return unit;
}

void append_forecast(char **text, struct forecast forecast)
{
    if (forecast.units < 0 || forecast.has_run_out)
        return;
    double seconds = forecast.units * forecast.seconds_per_unit;
    if (seconds > YEAR_SECONDS) {
        ms_append(text, "; ", "that is so slow that the memory lasts for more than a year");
        return;
    }
    const struct time_unit *unit = unit_for(seconds);
    if (!meets_limit(forecast))
        ms_append(text, "; ", "%s is full in about", ms_device_text(forecast.device).text);
    else if (forecast.process->limited_by_container)
        ms_append(text, "; ", "the container's limit of %s is reached in about",
                  BYTES(forecast.process->memory_limit_bytes));
    else
        ms_append(text, "; ", "the machine's memory is full in about");
    if (!forecast.in_steps)
        ms_append(text, " ", "%.0f %s", seconds / unit->seconds, unit->name);
    else if (seconds < 1 || forecast.seconds_per_unit < REAL_STEP)
        ms_append(text, " ", "%.0f steps", roughly(forecast.units));
    else
        ms_append(text, " ", "%.0f steps (%.0f %s)", roughly(forecast.units),
                  seconds / unit->seconds, unit->name);
}

bool is_urgent(struct forecast forecast)
{
    return forecast.units >= 0 && forecast.units * forecast.seconds_per_unit < URGENT_SECONDS &&
           !forecast.process->end_time;
}

void add_forecast_details(struct details *details, struct forecast forecast)
{
    if (forecast.units >= 0 && forecast.seconds_per_unit > 0)
        detail_real(details, "seconds_until_full", forecast.units * forecast.seconds_per_unit);
    if (forecast.units >= 0 && forecast.in_steps)
        detail_integer(details, "steps_until_full", (uint64_t)forecast.units);
    if (meets_limit(forecast))
        detail_integer(details, "limit_bytes", forecast.process->memory_limit_bytes);
}
