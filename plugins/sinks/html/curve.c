/* SPDX-License-Identifier: Apache-2.0 */
#include "curve.h"

#define MIN_POINTS 8

static void merge_neighbours(struct curve *curve)
{
    struct point *points = curve->points.items;
    size_t count = 0;
    for (size_t i = 0; i < curve->points.count; i++) {
        struct point *into = &points[count ? count - 1 : 0];
        if (!count || into->time >> curve->shift != points[i].time >> curve->shift) {
            points[count++] = points[i];
            continue;
        }
        into->low = least(into->low, points[i].low);
        into->high = most(into->high, points[i].high);
        into->last = points[i].last;
    }
    curve->points.count = count;
}

void curve_thin(struct curve *curve, size_t limit)
{
    if (curve->open_until)
        *MS_ARRAY_PUSH(curve->points) = curve->open;
    curve->open_until = 0;
    while (curve->points.count > most(limit, MIN_POINTS)) {
        curve->shift++;
        merge_neighbours(curve);
    }
}

void curve_open_point(struct curve *curve, uint64_t time, uint64_t bytes, size_t limit)
{
    curve->shift = curve->shift ?: FINEST_SHIFT;
    curve_thin(curve, curve->points.count + 1 < limit ? limit : limit * 3 / 4);
    curve->open = (struct point){time, bytes, bytes, bytes};
    curve->open_until = interval_end(time, curve->shift);
}
