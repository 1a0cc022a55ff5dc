/* SPDX-License-Identifier: Apache-2.0 */
/* Small pieces of JSON and of sentences. */
#include "report/builder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANK_RUNS 5

json_t *ms_json_count(uint64_t count)
{
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

json_t *ms_json_text(char *text)
{
    json_t *string = json_string(text) ?: json_null();
    free(text);
    return string;
}

json_t *ms_json_with(json_t *object, json_t *fields)
{
    json_object_update_new(object, fields);
    return object;
}

const char *ms_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

uint64_t ms_count_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

json_t *ms_about_process(const ms_process *process)
{
    if (!process)
        return json_pack("{sn}", "pid");
    return json_pack("{sI ss so sI}", "pid", (json_int_t)process->pid, "host", process->host->text,
                     "rank", process->rank < 0 ? json_null() : json_integer(process->rank),
                     "process", (json_int_t)process->position);
}

json_t *ms_about_pool(const ms_pool *pool)
{
    return ms_json_with(ms_about_process(pool->process),
                        json_pack("{ss? ss}", "device",
                                  pool->device ? ms_device_text(pool->device).text : NULL, "pool",
                                  pool->allocator->name->text));
}

json_t *ms_entry_add(json_t *entries, const char *tone, char *text)
{
    json_t *entry = json_pack("{ss so}", "tone", tone, "text", ms_json_text(text));
    json_array_append_new(entries, entry);
    return entry;
}

void ms_entry_set_who(json_t *entry, const struct ms_builder *builder, const ms_process *process)
{
    json_object_set_new(entry, "who", ms_json_text(ms_who_text(builder, &process, 1)));
}

void ms_entry_set_more(json_t *last, size_t count, size_t most_shown)
{
    if (last && count > most_shown)
        json_object_set_new(last, "more", ms_json_count(count - most_shown));
}

char *ms_message_at_line(const char *message, const char *line)
{
    return line && !strstr(message, line) ? ms_format("%s: %s", line, message)
                                          : ms_format("%s", message);
}

const char *ms_severity_text(ms_severity severity)
{
    static const char *const names[] = {"info", "advice", "problem"};
    return names[severity];
}

const char *ms_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

ms_short_text ms_process_text(const ms_process *process)
{
    ms_short_text result;
    if (process->rank < 0)
        snprintf(result.text, sizeof result.text, "pid %" PRIu32, process->pid);
    else
        snprintf(result.text, sizeof result.text, "rank %" PRId32, process->rank);
    return result;
}

static int ascending(const void *left, const void *right)
{
    return MS_ORDER(*(const int32_t *)left, *(const int32_t *)right);
}

/* Sorts the ranks, which may repeat. */
static char *ranks_text(int32_t *ranks, size_t count, size_t all)
{
    qsort(ranks, count, sizeof *ranks, ascending);
    char *list = NULL;
    size_t distinct = 0;
    size_t runs = 0;
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && ranks[last + 1] - ranks[last] <= 1)
            last++;
        distinct += (size_t)(ranks[last] - ranks[first]) + 1;
        if (++runs > MAX_RANK_RUNS)
            continue;
        ms_append(&list, ", ", "%" PRId32, ranks[first]);
        if (ranks[last] != ranks[first])
            ms_append(&list, "-", "%" PRId32, ranks[last]);
    }
    char *text = distinct == all && all > 2 ? ms_format("all %zu ranks", all)
                 : runs > MAX_RANK_RUNS     ? ms_format("%zu ranks", distinct)
                                            : ms_format("rank%s %s", ms_plural(distinct), list);
    free(list);
    return text;
}

char *ms_who_text(const struct ms_builder *builder, const ms_process *const *processes,
                  size_t count)
{
    if (!processes[0] || (count == 1 && builder->process_count <= 1))
        return NULL;
    int32_t *ranks = ms_alloc(count, sizeof *ranks);
    bool ranked = true;
    for (size_t at = 0; at < count && ranked; at++)
        ranked = processes[at] && (ranks[at] = processes[at]->rank) >= 0;
    bool has_folded = builder->core->ledger->folds.programs.count;
    char *text = ranked      ? ranks_text(ranks, count, builder->rank_count)
                 : count > 1 ? ms_format("%s%s processes", has_folded ? "at least " : "",
                                         ms_count_text(count).text)
                             : ms_format("%s", ms_process_text(processes[0]).text);
    free(ranks);
    return text;
}
