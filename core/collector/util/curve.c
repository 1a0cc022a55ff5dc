/* SPDX-License-Identifier: Apache-2.0 */
#include <memscope/curve.h>

#include <sys/param.h>

#define MIN_POINTS 8

static void merge_neighbours(ms_curve *curve)
{
    ms_point *points = curve->points.items;
    size_t count = 0;
    for (size_t i = 0; i < curve->points.count; i++) {
        ms_point *into = &points[count ? count - 1 : 0];
        if (!count || into->time >> curve->shift != points[i].time >> curve->shift) {
            points[count++] = points[i];
            continue;
        }
        into->low = MIN(into->low, points[i].low);
        into->high = MAX(into->high, points[i].high);
        into->last = points[i].last;
    }
    curve->points.count = count;
}

void ms_curve_thin(ms_curve *curve, size_t limit)
{
    if (curve->open_until)
        *MS_ARRAY_PUSH(curve->points) = curve->open;
    curve->open_until = 0;
    while (curve->points.count > MAX(limit, MIN_POINTS)) {
        curve->shift++;
        merge_neighbours(curve);
    }
}

void ms_curve_open_point(ms_curve *curve, uint64_t time, uint64_t bytes, size_t limit)
{
    curve->shift = curve->shift ?: MS_FINEST_SHIFT;
    ms_curve_thin(curve, curve->points.count + 1 < limit ? limit : limit * 3 / 4);
    curve->open = (ms_point){time, bytes, bytes, bytes};
    curve->open_until = ms_interval_end(time, curve->shift);
}
