/* SPDX-License-Identifier: Apache-2.0 */
#include "growth.h"

#include <math.h>

#define MAX_SIZE 0x1p44   /* 16 TiB; keeps sums from overflowing */
#define ROUNDING 544      /* the slack of a block without an unsplit rest */
#define PADDING 64        /* by which libraries round their own buffers */
#define NEARLY_LINEAR 1.1 /* as the power of N; covers sizes such as N - 1 */
#define EPSILON 1e-12

static bool fits_power(const struct sample *samples, size_t count, int power, uint64_t max_slack,
                       struct growth *growth)
{
    double low = 0, high = INFINITY;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        double n = (double)sample->n, scale = power == 0 ? 1 : power == 1 ? n : n * n;
        double slack = (double)(sample->slack < max_slack ? sample->slack : max_slack);
        low = fmax(low, ((double)sample->size - slack) / scale);
        high = fmin(high, (double)sample->size / scale);
    }
    if (low > high * (1 + EPSILON))
        return false;
    if (growth) {
        *growth = (struct growth){0};
        growth->factors[power] = high;
    }
    return true;
}

bool growth_is_power(const struct sample *samples, size_t count, struct growth *growth)
{
    for (int power = 0; power <= MAX_POWER; power++)
        if (fits_power(samples, count, power, ROUNDING, growth))
            return true;
    /* With much slack several powers fit. Linear growth is the most common. */
    static const int powers[] = {1, 0, 2};
    for (size_t i = 0; samples->slack > ROUNDING && i < MS_COUNT(powers); i++)
        if (fits_power(samples, count, powers[i], UINT64_MAX, growth))
            return true;
    return false;
}

static double slope_between(const struct sample *a, const struct sample *b)
{
    return ((double)a->size - (double)b->size) / ((double)a->n - (double)b->n);
}

static struct growth line_through(const struct sample *sample, double slope,
                                  enum growth_quality quality)
{
    return (struct growth){{(double)sample->size - slope * (double)sample->n, slope}, quality};
}

static struct growth fit_three(const struct sample *samples)
{
    const struct sample *large = samples, *middle = samples + 1, *small = samples + 2;
    struct growth line = line_through(large, slope_between(large, small), GROWTH_EXACT);
    double miss = (double)growth_at(&line, middle->n) - (double)middle->size;
    if (fabs(miss) <= (double)(PADDING + large->slack))
        return line;
    double upper = slope_between(large, middle), lower = slope_between(middle, small);
    if (upper < lower || lower < 0)
        return line_through(large, upper, GROWTH_IRREGULAR);
    double square = (upper - lower) / (double)(large->n - small->n);
    double linear = upper - square * (double)(large->n + middle->n), n = (double)large->n;
    return (struct growth){{(double)large->size - (linear + square * n) * n, linear, square}};
}

struct growth growth_fit(const struct sample *samples, size_t count)
{
    struct growth growth;
    if (count == 1)
        return line_through(samples, (double)samples->size / (double)samples->n, GROWTH_GUESSED);
    if (growth_is_power(samples, count, &growth))
        return growth;
    if (samples[0].size < samples[1].size || samples[0].size < samples[count - 1].size)
        return line_through(samples, 0, GROWTH_IRREGULAR);
    if (count == MAX_RUNS)
        return fit_three(samples);
    double power = log((double)samples[0].size / (double)samples[1].size) /
                   log((double)samples[0].n / (double)samples[1].n);
    return line_through(samples, slope_between(samples, samples + 1),
                        power > NEARLY_LINEAR ? GROWTH_NEEDS_THIRD_RUN : GROWTH_EXACT);
}

uint64_t growth_at(const struct growth *growth, uint64_t n)
{
    const double *factors = growth->factors;
    double size = factors[0] + (factors[1] + factors[2] * (double)n) * (double)n;
    return size < 1 ? 1 : (uint64_t)(fmin(size, MAX_SIZE) + 0.5);
}
