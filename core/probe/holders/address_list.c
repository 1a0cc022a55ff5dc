/* SPDX-License-Identifier: Apache-2.0 */
#include "probe/runtime.h"
#include "search.h"

enum { FIRST_CAPACITY = 1 << 14, MAX_CAPACITY = 1 << 21, SLOTS_PER_ENTRY = 2 };

static size_t bytes_for(size_t capacity)
{
    return capacity * (sizeof(struct entry) + SLOTS_PER_ENTRY * sizeof(uint32_t));
}

static uint32_t *slot_of(const struct address_list *list, uintptr_t address)
{
    size_t mask = (size_t)list->capacity * SLOTS_PER_ENTRY - 1;
    size_t at = ms_hash_address(address) & mask;
    while (list->slots[at] && list->entries[list->slots[at]].address != address)
        at = (at + 1) & mask;
    return &list->slots[at];
}

uint32_t list_find(const struct address_list *list, uintptr_t address)
{
    return list->capacity ? *slot_of(list, address) : 0;
}

static bool grow(struct address_list *list)
{
    struct address_list larger = {.count = list->count,
                                  .capacity = list->capacity * 2 ?: FIRST_CAPACITY};
    if (larger.capacity > MAX_CAPACITY ||
        !(larger.entries = ms_map_pages(bytes_for(larger.capacity))))
        return false;
    larger.slots = (uint32_t *)(larger.entries + larger.capacity);
    for (uint32_t at = 1; at <= list->count; at++) {
        larger.entries[at] = list->entries[at];
        *slot_of(&larger, list->entries[at].address) = at;
    }
    list_free(list);
    *list = larger;
    return true;
}

void list_add(struct search *search, struct address_list *list, struct entry entry)
{
    if (list->count + 1 >= list->capacity && !grow(list)) {
        search->stopped = true;
        return;
    }
    uint32_t *slot = slot_of(list, entry.address);
    if (*slot)
        return;
    list->entries[++list->count] = entry;
    *slot = list->count;
}

void list_free(struct address_list *list)
{
    ms_unmap(list->entries, bytes_for(list->capacity));
    *list = (struct address_list){0};
}
