/* SPDX-License-Identifier: Apache-2.0 */
/* The few lines that a run leaves on the terminal. */
#include "report/report.h"

#include <string.h>

#define MAX_ROWS 8

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "-";
}

static uint64_t count_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void print_messages(const json_t *items)
{
    for (size_t at = 0; at < json_array_size(items) && at < MAX_ROWS; at++)
        /* A failure was printed when it happened. */
        if (strcmp(text_at(json_array_get(items, at), "topic"), "failure") != 0)
            ms_error("%s", text_at(json_array_get(items, at), "message"));
}

void ms_digest_print(const json_t *summary, const char *folder)
{
    const json_t *pools = json_object_get(summary, "pools");
    if (!json_array_size(pools))
        ms_error("no memory was traced; for a program that uses no device, try -c heap");
    for (size_t at = 0; at < json_array_size(pools) && at < MAX_ROWS; at++) {
        const json_t *pool = json_array_get(pools, at);
        ms_error("%s on %s: peak %s, %s live at the end", text_at(pool, "pool"),
                 text_at(pool, "device"), ms_bytes_text(count_at(pool, "peak_bytes")).text,
                 ms_bytes_text(count_at(pool, "live_bytes")).text);
    }
    print_messages(json_object_get(summary, "findings"));
    print_messages(json_object_get(summary, "notices"));
    ms_error("output in %s", folder);
}
