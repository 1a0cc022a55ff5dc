/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The search for what holds some blocks. It runs on a thread of its own, which holds the GIL from
 * start to end. So no object changes, and the search needs no reference to any of them.
 */
#ifndef MS_HOLDERS_SEARCH_H
#define MS_HOLDERS_SEARCH_H

#include "cpython.h"
#include "wire/holders.h"

#include <memscope/types.h>

#define MAX_PAUSE_NS 800000000
#define ALL_TARGETS (MS_HOLDER_GROUPS * MS_GROUP_TARGETS)

enum root { NOT_ROOT, ROOT_GLOBALS, ROOT_FRAME, ROOT_UNNAMED, ROOT_GARBAGE };

struct entry {
    uintptr_t address;
    uint32_t parent; /* the entry that led here; among the unreached, a count of references */
    uint8_t root;
    bool is_hook; /* its parent is a tensor, whose autograd graph holds it */
};

/* Addresses in the order in which they came, numbered from 1. Its memory is not from malloc. */
struct address_list {
    struct entry *entries;
    uint32_t *slots;
    uint32_t count;
    uint32_t capacity;
};

struct target {
    uint64_t address;
    uint64_t size;
    uint32_t holder; /* an entry, or 0 */
    uint32_t via;
    struct ms_holder_array array;
};

struct search {
    struct target targets[ALL_TARGETS];
    struct target *sorted[ALL_TARGETS]; /* those in use, by address */
    size_t target_count;
    size_t found_count;
    struct address_list objects;
    uint32_t current; /* the entry that is being expanded */
    uint32_t graphs_done;
    struct address_list native; /* C++ objects that have been read */
    struct address_list hooks;  /* Python objects that graphs point to; they may have been freed */
    uint32_t hooks_done;
    struct page *pages;
    uint64_t deadline;
    uint32_t steps;
    bool stopped;  /* it ran out of time or memory */
    bool has_gaps; /* it met something that it cannot look into */
};

/* ---- address_list.c ---- */

/* The number of the address, or 0. */
uint32_t list_find(const struct address_list *list, uintptr_t address);
/* Does nothing if the address is there already. Stops the search if there is no room. */
void list_add(struct search *search, struct address_list *list, struct entry entry);
void list_free(struct address_list *list);

/* ---- search.c ---- */

/* Notes that `holder` keeps the target at that address, if there is one. Returns it if so. */
struct target *search_match(struct search *search, uintptr_t address, uint32_t holder,
                            uint32_t via);
/* Call it for each small piece of work. */
bool search_is_over(struct search *search);
/* Sets up the search and runs it. Returns whether it has seen all that could hold a target. */
bool search_run(struct search *search, const struct ms_holder_question *question);
void search_free(struct search *search);

/* ---- autograd.c ---- */

/* An array whose elements would fit so many times into its block is a view of a part of it. */
#define VIEW_BYTES_PER_ELEMENT 16

void match_tensor(struct search *search, uint32_t entry);
void match_graph(struct search *search, uint32_t entry);
void autograd_free(struct search *search);

/* ---- path.c ---- */

/* Returns false if the group's targets show no one holder, though the search was not stopped. */
bool describe_holder(const struct search *search, size_t group, bool is_complete,
                     struct ms_holder_answer *answer);

#endif
