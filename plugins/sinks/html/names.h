/* SPDX-License-Identifier: Apache-2.0 */
/* The lines, stacks and labels of the page, each written once for all pools. */
#ifndef MS_HTML_NAMES_H
#define MS_HTML_NAMES_H

#include "json.h"
#include "lifetimes.h"

/* A JSON list whose items are numbered from 1. The number 0 stands for none. */
struct name_list {
    struct json_text json;
    ms_map numbers;
};

struct names {
    size_t room; /* in bytes; beyond it, origins lose their stacks, and later their lines */
    struct name_list origins, lines, stacks, frames, labels;
};

size_t names_number(struct names *names, const struct origin *origin);
/* Writes the lists as members of an object, and frees them. */
void names_put(struct names *names, struct json_text *out);

#endif
