/* SPDX-License-Identifier: Apache-2.0 */
/* Splits the Attr cell into keys and values. */
#ifndef MSMEMSCOPE_ATTR_LIST_H
#define MSMEMSCOPE_ATTR_LIST_H

#include "cell.h"

/* Walks `{key:value,...}` or `{"key":"value",...}`. Neither form can be trusted to be escaped. */
struct attributes {
    struct cell rest;
    bool json;
    char *decoded;
};

struct attributes attributes_of(struct cell cell);
/* The value lasts until the next call. Call it until it returns false. */
bool attributes_next(struct attributes *walk, struct cell *key, struct cell *value);

#endif
