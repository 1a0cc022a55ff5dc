/* SPDX-License-Identifier: Apache-2.0 */
/* An analyzer with an option of every type. The macro lets a test build a faulty one. */
#include <memscope/plugin.h>

#ifndef EXTRA_OPTION
#define EXTRA_OPTION
#endif

struct knobs {
    bool loud;
    int64_t count;
    int64_t floor;
    uint64_t size;
    double ratio;
    const char *title;
    int mode;
    ms_list patterns;
    ms_list modes;
};

static const char *const modes[] = {"fast", "exact_match", NULL};
static const char *const findings[] = {"turned", "stuck", NULL};

#define AT(field) offsetof(struct knobs, field)

static const ms_option options[] = {
    {"loud", MS_OPTION_BOOL, AT(loud), "false", "whether to shout"},
    {"turn_count", MS_OPTION_INTEGER, AT(count), "3", "how many turns", 0, 100},
    {"floor", MS_OPTION_INTEGER, AT(floor), NULL, "has no default", 1, INT64_MAX},
    {"size", MS_OPTION_BYTES, AT(size), "64KiB", "how large"},
    {"ratio", MS_OPTION_REAL, AT(ratio), "0.5", "how much"},
    {"title", MS_OPTION_TEXT, AT(title), NULL, "the finding's message"},
    {"mode", MS_OPTION_CHOICE, AT(mode), "fast", "one way", .choices = modes},
    {"patterns", MS_OPTION_LIST, AT(patterns), NULL, "any words"},
    {"modes", MS_OPTION_LIST, AT(modes), "fast", "some ways", .choices = modes},
    EXTRA_OPTION{0},
};

static void finish(ms_instance *self, void *state)
{
    const struct knobs *knobs = state;
    if (knobs->title)
        ms_report(self, &(ms_finding){.kind = "turned",
                                      .severity = MS_PROBLEM,
                                      .message = knobs->title,
                                      .bytes = knobs->size});
}

MS_PLUGIN(.name = "knobs", .help = "has every type of option", .role = MS_ANALYZER,
          .state_size = sizeof(struct knobs), .options = options, .findings = findings,
          .finish = finish);
