/* SPDX-License-Identifier: Apache-2.0 */
/* A file of results: zstd frames, each an archive that can be loaded alone, then a trailer. */
#include "core/collector/host/shards/checksum.h"
#include "host/shards/shards.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#define MAX_PART_BYTES (1 << 30)
#define MAGIC "memscope results"

/* Archives hold structs as they lie in memory, so only a build of the same sources reads them. */
static const struct trailer {
    struct ms_part catalog;
    char sources[72];
    char magic[24]; /* last in every build */
} own_trailer = {.sources = MS_SOURCES_CHECKSUM, .magic = MAGIC};

static void append(struct ms_results_file *file, const void *bytes, size_t size)
{
    file->failed |= write(file->fd, bytes, size) != (ssize_t)size;
    file->size += size;
}

struct ms_part ms_part_write(struct ms_results_file *file, ms_archive *archive)
{
    struct ms_part part = {file->size};
    file->failed |= archive->damaged || archive->at > MAX_PART_BYTES;
    if (archive->at && !file->failed) {
        ms_progress(archive->core, "saving results", 0, 0);
        ZSTD_CCtx *zstd = ms_checked(ZSTD_createCCtx());
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, 1);
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
        size_t room = ZSTD_compressBound(archive->at);
        char *frame = ms_checked(malloc(room));
        part.size = ZSTD_compress2(zstd, frame, room, archive->bytes, archive->at);
        append(file, ms_checked(ZSTD_isError(part.size) ? NULL : frame), part.size);
        free(frame);
        ZSTD_freeCCtx(zstd);
    }
    ms_archive_close(archive);
    return part;
}

/* A negative offset counts from the end. The caller frees the bytes; NULL if some are missing. */
static void *read_bytes(const char *path, off_t offset, size_t size)
{
    int fd = size <= MAX_PART_BYTES ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    void *bytes = ms_checked(malloc(size + 1));
    bool whole = lseek(fd, offset, offset < 0 ? SEEK_END : SEEK_SET) >= 0 &&
                 read(fd, bytes, size) == (ssize_t)size;
    close(fd);
    if (!whole)
        free(bytes);
    return whole ? bytes : NULL;
}

ms_archive ms_part_read(ms_instance *core, const char *path, struct ms_part part)
{
    ms_archive archive = {core, .loads = true, .damaged = true};
    void *frame = read_bytes(path, (off_t)part.offset, part.size);
    size_t size = frame ? ZSTD_getFrameContentSize(frame, part.size) : SIZE_MAX;
    if (size <= MAX_PART_BYTES) {
        archive.bytes = ms_checked(malloc((archive.size = size) + 1));
        archive.damaged = ZSTD_decompress(archive.bytes, size, frame, part.size) != size;
    }
    free(frame);
    return archive;
}

void ms_results_refuse(ms_instance *self, const char *path)
{
    ms_fail(self,
            "%s is damaged, cut short or unreadable; without it, the run's recording is analyzed",
            path);
}

/* ---- What plugins keep ---- */

void ms_allow_shards(ms_instance *self, ms_run_transfer *run, ms_pool_transfer *pool)
{
    self->allows_shards = true;
    self->run_transfer = run;
    self->pool_transfer = pool;
}

struct call {
    ms_instance *plugin;
    ms_archive *archive;
};

static void call_transfer(void *context)
{
    const struct call *call = context;
    ms_instance *self = call->plugin;
    ms_host_enter(self);
    if (call->archive->pool)
        self->pool_transfer(self, self->state, call->archive->pool, call->archive);
    else
        self->run_transfer(self, self->state, call->archive);
}

void ms_plugin_transfer(ms_instance *plugin, const ms_pool *pool, ms_archive *archive)
{
    struct ms_host *host = plugin->host;
    uint32_t calling = atomic_load(&host->heartbeat->calling);
    archive->pool = pool;
    if (!plugin->failed)
        ms_host_guard(host, call_transfer, &(struct call){plugin, archive});
    atomic_store(&host->heartbeat->calling, calling);
}

/* What a plugin keeps of a pool is large and seldom shown, so it is loaded on demand. */
struct saved_pool {
    struct ms_part part;
    const char *path;
};

void ms_pool_parts_transfer(ms_archive *archive, struct ms_results_file *file, const ms_pool *pool)
{
    for (ms_instance *plugin = archive->core->next; plugin; plugin = plugin->next) {
        if (!plugin->pool_transfer)
            continue;
        struct saved_pool saved = {.path = file->path};
        if (!archive->loads) {
            ms_archive own = {archive->core};
            ms_plugin_transfer(plugin, pool, &own);
            saved.part = ms_part_write(file, &own);
        }
        MS_TRANSFER(archive, saved.part);
        if (archive->loads)
            *MS_TABLE_AT(&plugin->saved_pools, pool->index, struct saved_pool) = saved;
    }
}

bool ms_pool_restore(ms_instance *self, const ms_pool *pool)
{
    const struct saved_pool *saved =
        MS_TABLE_AT(&self->saved_pools, pool->index, struct saved_pool);
    if (!saved->part.size)
        return false;
    ms_archive archive = ms_part_read(&self->host->core, saved->path, saved->part);
    ms_plugin_transfer(self, pool, &archive);
    if (!ms_archive_close(&archive))
        ms_results_refuse(self, saved->path);
    return !self->failed;
}

/* ---- The catalog ---- */

static bool affects_results(const ms_instance *plugin)
{
    return plugin->stage->plugin->role == MS_ANALYZER || plugin->run_transfer ||
           plugin->pool_transfer;
}

const ms_name *ms_stages_text(struct ms_host *host)
{
    char *text;
    size_t size;
    FILE *out = ms_checked(open_memstream(&text, &size));
    for (const ms_instance *plugin = host->core.next; plugin; plugin = plugin->next)
        if (affects_results(plugin)) {
            ms_stage_print(host->pipeline, plugin->stage, out);
            fputs(plugin->muted ? " muted" : "", out);
        }
    fclose(out);
    const ms_name *name = ms_intern(&host->core, text);
    free(text);
    return name;
}

static void transfer_catalog(ms_archive *archive, struct ms_catalog *catalog)
{
    catalog->stages = ms_archive_name(archive, catalog->stages);
    MS_TRANSFER(archive, catalog->settings);
    MS_TRANSFER(archive, catalog->run);
    MS_TRANSFER_LENGTH(archive, catalog->devices);
    for (size_t at = 0; at < catalog->devices.count; at++) {
        struct ms_device_state *device = &catalog->devices.items[at];
        device->public.host = ms_archive_required_name(archive, device->public.host);
        MS_TRANSFER_FIELDS(archive, &device->public, total_bytes, processes_at_peak);
        MS_TRANSFER_FIELDS(archive, device, begin_time, has_failed_request);
        ms_archive_curve(archive, &device->use);
    }
}

void ms_catalog_free(struct ms_catalog *catalog)
{
    for (size_t at = 0; at < catalog->devices.count; at++)
        free(catalog->devices.items[at].use.points.items);
    free(catalog->devices.items);
    *catalog = (struct ms_catalog){0};
}

bool ms_catalog_read(struct ms_host *host, const char *path, struct ms_catalog *catalog)
{
    ms_catalog_free(catalog);
    struct trailer *trailer = read_bytes(path, -(off_t)sizeof *trailer, sizeof *trailer);
    bool whole = trailer && memcmp(trailer->magic, own_trailer.magic, sizeof trailer->magic) == 0;
    if (whole && memcmp(trailer->sources, own_trailer.sources, sizeof trailer->sources) == 0) {
        ms_archive archive = ms_part_read(&host->core, path, trailer->catalog);
        transfer_catalog(&archive, catalog);
        whole = ms_archive_close(&archive);
    }
    free(trailer);
    return whole;
}

struct ms_catalog ms_catalog_of(struct ms_host *host)
{
    /* After a failure, only the run's own first collector takes these results. */
    struct ms_catalog catalog = {host->results.failed ? NULL : ms_stages_text(host),
                                 host->pipeline->settings};
    for (const ms_device_totals *totals = host->ledger.devices; totals; totals = totals->next) {
        struct ms_device_state *device = MS_ARRAY_PUSH(catalog.devices);
        *device = *ms_device_state(totals);
        device->end_time = totals->processes ? host->ledger.now : device->end_time;
    }
    return catalog;
}

/* ---- Saving ---- */

bool ms_results_write(struct ms_host *host, int fd)
{
    struct ms_results_file file = {.fd = fd};
    ms_archive archive = {&host->core};
    struct ms_results results = ms_host_current_results(host);
    ms_run_part_transfer(&archive, &file, &results);
    ms_results_free(&results);
    struct ms_catalog catalog = ms_catalog_of(host);
    catalog.run = ms_part_write(&file, &archive);
    archive = (ms_archive){&host->core};
    transfer_catalog(&archive, &catalog);
    free(catalog.devices.items);
    struct trailer trailer = own_trailer;
    trailer.catalog = ms_part_write(&file, &archive);
    file.failed |= host->results.failed && !host->pipeline->shard;
    if (!file.failed)
        append(&file, &trailer, sizeof trailer);
    return close(fd) == 0 && !file.failed;
}

bool ms_results_save(struct ms_host *host, const char *name)
{
    ms_folder_begin_drafts(&host->folder);
    int fd = ms_folder_create_file(&host->folder, name, NULL);
    bool written = fd >= 0 && ms_results_write(host, fd);
    return ms_folder_end_drafts(&host->folder, written) && written;
}

/* If it fails, the job's report replays the recording, so the user need not be told. */
void ms_host_save_results(struct ms_host *host)
{
    bool wanted = false;
    for (const ms_process *process = host->ledger.first_process; process; process = process->next)
        wanted |= process->rank >= 0;
    for (const ms_instance *plugin = host->core.next; plugin; plugin = plugin->next)
        wanted &= plugin->allows_shards || !affects_results(plugin);
    if (wanted && host->live && host->folder.path && !host->has_merged)
        ms_results_save(host, MS_RESULTS_NAME);
}
