/* SPDX-License-Identifier: Apache-2.0 */
#include "probe/watch_sample.h"
#include "probe/runtime.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct workspace {
    XXH3_state_t hash;
    ms_watch_piece piece;
    unsigned char piece_bytes[MS_MAX_TEXT - sizeof(ms_watch_piece)];
    unsigned char bytes[1 << 20];
};

/* The kernel does the reading, so memory that has been given back is an error and not a fault. */
static bool copy_from_host(ms_watch_range from, void *to)
{
    if (ms_seccomp_has_more_filters()) /* sandboxes often forbid this call */
        return false;
    struct iovec local = {to, from.size};
    struct iovec remote = {(void *)(uintptr_t)from.address, from.size};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)from.size;
}

static void send_pieces(struct workspace *work, size_t size)
{
    ms_key analyzer = name_key("watch");
    for (size_t done = 0, length; done < size; done += length) {
        length = MIN(size - done, sizeof work->piece_bytes);
        memcpy(work->piece_bytes, work->bytes + done, length);
        ms_probe_send(analyzer, &work->piece, sizeof work->piece + length, false);
        work->piece.offset += length;
    }
}

static bool read_all(struct workspace *work, ms_watch_range range, const ms_watch_operator *op,
                     bool full)
{
    XXH3_64bits_reset(&work->hash);
    while (range.size) {
        ms_watch_range part = {range.device, range.address, MIN(range.size, sizeof work->bytes)};
        if (!(range.device == MS_CPU ? copy_from_host(part, work->bytes)
                                     : op->copy(op, part, work->bytes)))
            return false;
        XXH3_64bits_update(&work->hash, work->bytes, part.size);
        if (full)
            send_pieces(work, part.size);
        range.address += part.size;
        range.size -= part.size;
    }
    return true;
}

static bool take(struct workspace *work, const struct ms_watched *watched,
                 const ms_watch_operator *op, uint16_t flags, bool full)
{
    static _Atomic uint64_t serial;
    snprintf(work->piece.name, sizeof work->piece.name, "%06" PRIu64 "_%.64s_%.96s_%s", ++serial,
             watched->name, op->name, flags & MS_EVENT_AFTER ? "after" : "before");
    if (!read_all(work, watched->range, op, full))
        return false;
    ms_probe_emit(&(ms_probe_event){.kind = MS_CONTENT,
                                    .flags = flags | (op->kernel ? MS_EVENT_KERNEL : 0),
                                    .device = watched->range.device,
                                    .address = watched->range.address,
                                    .size = watched->range.size,
                                    .value = XXH3_64bits_digest(&work->hash),
                                    .id = watched->id,
                                    .name = name_key(op->name),
                                    .text = watched->name,
                                    .text_length = strlen(watched->name)});
    return true;
}

bool ms_watch_sample(const struct ms_watched *watched, const ms_watch_operator *op, uint16_t flags,
                     bool full)
{
    int program_errno = errno;
    ms_probe_mute();
    struct workspace *work = ms_map_pages(sizeof *work);
    bool taken = work && take(work, watched, op, flags, full);
    ms_unmap(work, sizeof *work);
    if (!taken) {
        char text[256];
        snprintf(text, sizeof text, "%s cannot be read, and is no longer watched", watched->name);
        ms_probe_notice("watch", text);
    }
    ms_probe_unmute();
    errno = program_errno;
    return taken;
}
