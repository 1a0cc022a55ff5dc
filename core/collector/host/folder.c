/* SPDX-License-Identifier: Apache-2.0 */
#include "host/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define MAX_SAME_NAMES 1000
#define DRAFT_NAME ".%s.memscope-draft"
#define RESERVED_SHARES 2
#define MAX_SHARE_BYTES (4 << 20)
#define SHARES_IN_FREE_SPACE 8 /* on a small disk, most of the space stays the job's */

/* Others may share these, so they follow the umask. The run's own folder is private. */
static void make_parents(const char *path)
{
    char *partial = ms_format("%s/", path);
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, 0777);
        *slash = '/';
    }
    free(partial);
}

static char *run_name(unsigned same_names, bool replayed)
{
    char stamp[32];
    struct tm local;
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    struct utsname machine;
    uname(&machine);
    char number[16] = "";
    if (same_names)
        snprintf(number, sizeof number, "-%u", same_names + 1);
    return ms_format("%s-%s-%d%s%s", stamp, machine.nodename, getpid(), number,
                     replayed ? "-replay" : "");
}

/* Takes over `name`. */
static bool make_named(struct ms_folder *folder, const char *parent, char *name)
{
    char *path = ms_format("%s/%s", parent, name);
    int fd = mkdir(path, 0700) ? -1 : open(path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0) {
        *folder = (struct ms_folder){ms_format("%s", parent), name, path, fd};
        return true;
    }
    int cause = errno;
    free(name);
    free(path);
    errno = cause;
    return false;
}

bool ms_folder_make(struct ms_folder *folder, const char *parent, bool replayed)
{
    make_parents(parent);
    if (access(parent, F_OK) != 0 && mkdir(parent, 0777) != 0)
        return false;
    for (unsigned same_names = 0; same_names < MAX_SAME_NAMES; same_names++) {
        if (make_named(folder, parent, run_name(same_names, replayed)))
            return true;
        if (errno != EEXIST)
            break;
    }
    return false;
}

bool ms_folder_make_for_shard(struct ms_folder *folder, const char *run, unsigned shard)
{
    return make_named(folder, run, ms_format(MS_SHARD_FOLDER, shard));
}

bool ms_folder_point_latest(const struct ms_folder *folder)
{
    /* A rename replaces the old link in one step and follows none. */
    char *draft = ms_format("%s/.latest-%s", folder->parent, folder->name);
    char *latest = ms_format("%s/latest", folder->parent);
    bool pointed = symlink(folder->name, draft) == 0 && rename(draft, latest) == 0;
    int cause = errno;
    unlink(draft);
    free(draft);
    free(latest);
    errno = cause;
    return pointed;
}

static int create_new(const struct ms_folder *folder, const char *name)
{
    return openat(folder->fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int create_draft(const struct ms_folder *folder, const char *name)
{
    for (size_t at = 0; at < folder->names.count; at++)
        if (strcmp(folder->names.items[at], name) == 0) {
            errno = EEXIST;
            return -1;
        }
    char *draft = ms_format(DRAFT_NAME, name);
    unlinkat(folder->fd, draft, 0); /* a report that was killed has left it */
    int fd = create_new(folder, draft);
    int cause = errno;
    free(draft);
    errno = cause;
    return fd;
}

void ms_folder_begin_drafts(struct ms_folder *folder)
{
    folder->drafting = true;
    folder->first_draft = folder->names.count;
}

bool ms_folder_end_drafts(struct ms_folder *folder, bool keep)
{
    int cause = errno;
    bool renamed = true;
    for (size_t at = folder->first_draft; at < folder->names.count; at++) {
        char *draft = ms_format(DRAFT_NAME, folder->names.items[at]);
        if (keep && renameat(folder->fd, draft, folder->fd, folder->names.items[at]) != 0) {
            cause = errno;
            renamed = false;
        }
        if (!keep || !renamed)
            unlinkat(folder->fd, draft, 0);
        free(draft);
    }
    folder->drafting = false;
    errno = cause;
    return renamed;
}

void ms_folder_remove_drafts(const struct ms_folder *folder)
{
    DIR *listing = folder->path ? opendir(folder->path) : NULL;
    if (!listing)
        return;
    char *pattern = ms_format(DRAFT_NAME, "*");
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (fnmatch(pattern, entry->d_name, 0) == 0)
            unlinkat(folder->fd, entry->d_name, 0);
    free(pattern);
    closedir(listing);
}

int ms_folder_create_file(struct ms_folder *folder, const char *name, char **path)
{
    int stem = (int)strcspn(name, ".");
    int fd = -1;
    int cause = EEXIST;
    for (unsigned number = 1; fd < 0 && cause == EEXIST && number < MAX_SAME_NAMES; number++) {
        char *unique = number == 1 ? ms_format("%s", name)
                                   : ms_format("%.*s%u%s", stem, name, number, name + stem);
        fd = folder->drafting ? create_draft(folder, unique) : create_new(folder, unique);
        cause = errno;
        if (fd >= 0 && path)
            *path = ms_format("%s/%s", folder->path, unique);
        if (fd >= 0)
            *MS_ARRAY_PUSH(folder->names) = unique;
        else
            free(unique);
    }
    errno = cause;
    return fd;
}

void ms_folder_reserve(struct ms_folder *folder)
{
    struct statvfs disk;
    if (fstatvfs(folder->fd, &disk) != 0)
        return;
    folder->reserve_fd = ms_folder_create_file(folder, "reserved", NULL);
    if (folder->reserve_fd < 0)
        return;
    unlinkat(folder->fd, "reserved", 0);
    folder->reserved_shares = RESERVED_SHARES;
    folder->share_bytes =
        MIN(disk.f_bavail * disk.f_frsize / SHARES_IN_FREE_SPACE, MAX_SHARE_BYTES);
    posix_fallocate(folder->reserve_fd, 0, (off_t)(RESERVED_SHARES * folder->share_bytes));
}

void ms_folder_release(struct ms_folder *folder, unsigned shares)
{
    if (shares >= folder->reserved_shares)
        return;
    (void)!ftruncate(folder->reserve_fd, (off_t)(shares * folder->share_bytes));
    if (!shares)
        close(folder->reserve_fd);
    folder->reserved_shares = shares;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

void ms_folder_remove(struct ms_folder *folder)
{
    enum { MAX_OPEN_FOLDERS = 4 };
    ms_folder_release(folder, 0);
    if (folder->path)
        nftw(folder->path, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void ms_folder_free(struct ms_folder *folder)
{
    ms_folder_release(folder, 0);
    if (folder->path)
        close(folder->fd);
    free(folder->parent);
    free(folder->name);
    free(folder->path);
    free(folder->origin);
    for (size_t at = 0; at < folder->names.count; at++)
        free(folder->names.items[at]);
    free(folder->names.items);
}
