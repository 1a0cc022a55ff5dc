/* SPDX-License-Identifier: Apache-2.0 */
/* Draws a series of bytes as one short row of bars. */
#include "report/builder.h"

#define SPARKLINE_WIDTH 24

static double point_bytes(const json_t *points, size_t at)
{
    double bytes = json_number_value(json_array_get(json_array_get(points, at), 1));
    return bytes > 0 && bytes < 0x1p63 ? bytes : 0;
}

/* Each character shows the highest of its points. */
char *ms_sparkline(const json_t *points, uint64_t *highest_bytes)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    size_t count = json_array_size(points);
    size_t width = count < SPARKLINE_WIDTH ? count : SPARKLINE_WIDTH;
    double columns[SPARKLINE_WIDTH] = {0};
    double highest = 0;
    for (size_t at = 0; at < count; at++) {
        double bytes = point_bytes(points, at), *column = &columns[at * width / count];
        *column = bytes > *column ? bytes : *column;
        highest = bytes > highest ? bytes : highest;
    }
    if (count < 2 || highest == 0)
        return NULL;
    size_t levels = MS_COUNT(bars);
    char *text = NULL;
    for (size_t at = 0; at < width; at++)
        ms_append(&text, "", "%s", bars[(size_t)(columns[at] / highest * ((double)levels - 0.5))]);
    *highest_bytes = (uint64_t)highest;
    return text;
}
