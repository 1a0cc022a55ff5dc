/* SPDX-License-Identifier: Apache-2.0 */
/* All that a program can overwrite goes through the merge, the symbols, the host and the plugins.
 */
#include "ring.h"

#include "capture/collector.h"
#include "fuzz.h"
#include "symbols/image.h"

#include <sys/mman.h>

enum { PROGRAMS = 2, FIRST_PID = 1 << 23 /* above any real one */ };

static struct ms_collector *collector;
static struct ms_scale scale;
static uint32_t heads[PROGRAMS][MS_RINGS];

Elf *open_image(const struct ms_module_definition *module, const char *path,
                uint32_t pid) __asm__("__real_ms_image_of_module");
Elf *open_own_image(const struct ms_module_definition *module, const char *path,
                    uint32_t pid) __asm__("__wrap_ms_image_of_module");

/* A definition can name any file on the machine. */
Elf *open_own_image(const struct ms_module_definition *module, const char *path, uint32_t pid)
{
    return strcmp(basename(path), "libtorch_npu.so") == 0 ? open_image(module, path, pid) : NULL;
}

static struct ms_peer *peer_of(unsigned program)
{
    struct ms_request hello = {.pid = FIRST_PID + program, .rank = (int32_t)program};
    struct ms_peer *peer = ms_peer_find(collector, (pid_t)hello.pid);
    if (peer)
        return peer;
    void *region = mmap(NULL, ms_region_size(&MS_FULL_LAYOUT), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    INSIST(region != MAP_FAILED);
    peer = ms_peer_add(collector, (pid_t)hello.pid, &hello, region, MS_FULL_LAYOUT);
    peer->scale = &scale;
    memset(heads[program], 0, sizeof heads[program]);
    return peer;
}

static void write_bytes(struct ms_region *region, struct move move, struct fuzz_input bytes)
{
    uint32_t *head = &heads[move.program][move.ring];
    unsigned char *place = region->data + ms_ring_offset(&MS_FULL_LAYOUT, move.ring) +
                           *head % ms_ring_capacity(&MS_FULL_LAYOUT, move.ring);
    memcpy(place, bytes.data, bytes.size);
    if (move.action == WRITE)
        ((struct ms_record *)place)->sequence = region->sequence++;
    region->rings[move.ring].head = *head += ((uint32_t)bytes.size + 7) & ~7u;
    if (move.ring >= MS_OWNED_RINGS)
        region->borrowed_count = MS_RINGS - MS_OWNED_RINGS;
    else if (region->owned_count <= move.ring)
        region->owned_count = move.ring + 1u;
}

static void run_round(uint64_t microseconds)
{
    scale.ticks += microseconds * 1000;
    scale.time += microseconds * 1000;
    ms_merge_round(collector);
    ms_peers_after_round(collector, false);
}

static void play(struct move move, struct fuzz_input *input)
{
    struct ms_peer *peer = peer_of(move.program);
    struct ms_region *region = peer->region;
    switch (move.action) {
    case WRITE:
    case SCRAWL:
        write_bytes(region, move, fuzz_cut(input, move.value % MS_RING_SLACK));
        break;
    case ROUND:
        run_round(move.value);
        break;
    case FLUSH:
        ms_host_flush(collector->host);
        break;
    case DIE:
        ms_peer_died(peer, (uint16_t)move.value);
        break;
    case SET_HEAD:
        region->rings[move.ring].head = move.value;
        break;
    case SET_TAIL:
        region->rings[move.ring].tail = region->rings[move.ring].waiting = move.value;
        break;
    case SET_SEQUENCE:
        region->sequence = move.value;
        break;
    case SET_COUNTS:
        region->owned_count = (uint16_t)move.value;
        region->borrowed_count = move.value >> 16;
        break;
    default:
        region->lost = move.value;
        region->gave_up = move.ring;
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    fuzz_load("acl, runtime, atb, mstx, torch, heap, driver");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ms_host *host = ms_host_open(fuzz_pipeline(size), (ms_list){0}, true, NULL);
    INSIST(host);
    scale = (struct ms_scale){.time = ms_host_core(host)->ledger->now, .ns_per_tick = 1};
    collector = ms_collector_new(host, (ms_list){0});
    /* The input alone moves time on. */
    collector->clock = (struct ms_clock){0};

    struct fuzz_input input = {data, size};
    for (struct move move; fuzz_take(&input, &move, sizeof move);)
        play((struct move){move.action % ACTION_COUNT, move.program % PROGRAMS,
                           move.ring % MS_RINGS, move.value},
             &input);
    run_round(0);
    ms_peers_after_round(collector, true);
    ms_untraced_finish(collector);
    ms_collector_free(collector);
    ms_run_finish(host);
    return 0;
}
