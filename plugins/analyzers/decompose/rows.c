/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the accounts of a device into findings, in which every byte appears once. */
#include "decompose.h"

#include <stdlib.h>
#include <string.h>

struct row {
    const ms_name *owner;
    const ms_pool *pool;
    struct amount peak;
    struct amount end;
    uint64_t at_pool_peak;
};

struct sheet {
    ms_instance *self;
    const ms_process *process;
    const struct ledger *ledger;
    ARRAY(struct row) rows;
    uint64_t peak_bytes;
};

static void add_row(struct sheet *sheet, const ms_name *owner, const struct account *account)
{
    uint64_t at_pool_peak = account == &account->book->cache ? 0 : account->at_pool_peak;
    if (account->at_peak.bytes || account->live.bytes || at_pool_peak)
        *ARRAY_PUSH(sheet->rows) =
            (struct row){owner, account->book->pool, account->at_peak, account->live, at_pool_peak};
}

/* Nested blocks take their bytes out of the blocks that they lie in, as far as those reach. */
static void repay(struct amount *nested, struct amount *lender)
{
    nested->bytes = least(nested->bytes, lender->bytes);
    lender->bytes -= nested->bytes;
}

static void gather(struct sheet *sheet, struct ledger *ledger)
{
    for (struct book *book = ledger->books; book; book = book->next)
        book->cache.at_peak = account_at_peak(&book->cache);
    for (struct account *account = ledger->accounts; account; account = account->next) {
        account->at_peak = account_at_peak(account);
        account->at_pool_peak = account_at_pool_peak(account);
    }
    for (struct account *account = ledger->accounts; account; account = account->next)
        if (account->lender) {
            repay(&account->at_peak, &account->lender->at_peak);
            repay(&account->live, &account->lender->live);
        }
    for (struct account *account = ledger->accounts; account; account = account->next)
        add_row(sheet, owner_label(sheet->self, account)->value, account);
    for (const struct book *book = ledger->books; book; book = book->next) {
        char *owner = ms_format("%s@cached", book->pool->allocator->name->text);
        add_row(sheet, ms_intern(sheet->self, owner), &book->cache);
        free(owner);
    }
    bool sampled_since = ledger->sample_serial == ledger->peak_serial;
    struct row untraced = {ms_intern(sheet->self, "untraced"),
                           .peak.bytes =
                               sampled_since ? ledger->untraced_at_peak : ledger->untraced,
                           .end.bytes = ledger->untraced};
    if (untraced.peak.bytes || untraced.end.bytes)
        *ARRAY_PUSH(sheet->rows) = untraced;
}

static void absorb(struct row *into, const struct row *row)
{
    into->peak.bytes += row->peak.bytes;
    into->peak.blocks += row->peak.blocks;
    into->at_pool_peak += row->at_pool_peak;
    into->end.bytes += row->end.bytes;
    into->end.blocks += row->end.blocks;
}

static int by_owner(const void *left, const void *right)
{
    return strcmp(((const struct row *)left)->owner->text,
                  ((const struct row *)right)->owner->text);
}

static int largest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    if (a->peak.bytes != b->peak.bytes)
        return ORDER(b->peak.bytes, a->peak.bytes);
    return a->end.bytes != b->end.bytes ? ORDER(b->end.bytes, a->end.bytes) : by_owner(a, b);
}

static void merge_equal_owners(struct sheet *sheet)
{
    ARRAY_SORT(sheet->rows, by_owner);
    struct row *rows = sheet->rows.items;
    size_t count = 0;
    for (size_t i = 0; i < sheet->rows.count; i++) {
        sheet->peak_bytes += rows[i].peak.bytes;
        if (count && rows[count - 1].owner == rows[i].owner)
            absorb(&rows[count - 1], &rows[i]);
        else
            rows[count++] = rows[i];
    }
    sheet->rows.count = count;
}

static void report_row(const struct sheet *sheet, const struct row *row)
{
    const struct ledger *ledger = sheet->ledger;
    bool untraced = !row->pool && !strcmp(row->owner->text, "untraced");
    char *message =
        ms_format("%s holds %s (%.0f%%) at the peak of %s, and %s at the end.",
                  untraced ? "Memory that no traced block explains" : row->owner->text,
                  ms_bytes_text(row->peak.bytes).text,
                  100.0 * (double)row->peak.bytes / (double)most(sheet->peak_bytes, 1),
                  ms_device_text(ledger->device).text, ms_bytes_text(row->end.bytes).text);
    struct details details = {0};
    detail_text(&details, "owner", row->owner->text);
    detail_integer(&details, "end_bytes", row->end.bytes);
    detail_integer(&details, "end_blocks", row->end.blocks);
    detail_integer(&details, "bytes_at_pool_peak", row->at_pool_peak);
    detail_integer(&details, "device_peak_bytes", sheet->peak_bytes);
    detail_integer(&details, "peak_step", ledger->peak_step);
    if (ledger->total)
        detail_integer(&details, "device_total_bytes", ledger->total);
    report_with(sheet->self,
                (ms_finding){.kind = "owner",
                             .severity = MS_INFO,
                             .message = message,
                             .process = sheet->process,
                             .pool = row->pool,
                             .device = ledger->device,
                             .blocks = row->peak.blocks,
                             .bytes = row->peak.bytes,
                             .time = ledger->peak_time},
                &details);
    free(message);
}

void report_owners(ms_instance *self, const struct decompose *decompose, const ms_process *process,
                   struct ledger *ledger)
{
    struct sheet sheet = {self, process, ledger};
    gather(&sheet, ledger);
    merge_equal_owners(&sheet);
    ARRAY_SORT(sheet.rows, largest_first);
    struct row rest = {ms_intern(self, "other")};
    for (size_t i = 0; i < sheet.rows.count; i++) {
        if (i < (size_t)decompose->top)
            report_row(&sheet, &sheet.rows.items[i]);
        else
            absorb(&rest, &sheet.rows.items[i]);
    }
    if (sheet.rows.count > (size_t)decompose->top)
        report_row(&sheet, &rest);
    free(sheet.rows.items);
}
