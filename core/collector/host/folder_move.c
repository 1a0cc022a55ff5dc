/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Moves a run's folder while its files are open. A link stays behind, so the paths that sinks hold
 * and the old `latest` still lead to it. On another file system the link points the other way
 * until the run is over and the files can be copied.
 */
#include "host/folder.h"

#include <memscope/util.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

bool ms_folder_is_in(const struct ms_folder *folder, const char *parent)
{
    struct stat own;
    struct stat other;
    return stat(folder->parent, &own) == 0 && stat(parent, &other) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

bool ms_folder_move(struct ms_folder *folder, const char *parent)
{
    struct ms_folder target;
    if (ms_folder_is_in(folder, parent))
        return true;
    char *origin = realpath(folder->path, NULL);
    if (!origin || !ms_folder_make(&target, parent, false)) {
        free(origin);
        return false;
    }
    bool renamed = rename(origin, target.path) == 0;
    bool linked = renamed ? symlink(target.path, origin) == 0
                          : rmdir(target.path) == 0 && symlink(origin, target.path) == 0;
    int cause = errno;
    if (renamed || linked) {
        struct ms_folder old = *folder;
        folder->parent = target.parent;
        folder->name = target.name;
        folder->path = target.path;
        folder->origin = renamed ? NULL : ms_format("%s", origin);
        target = (struct ms_folder){old.parent, old.name, old.path, target.fd};
    }
    ms_folder_free(&target);
    free(origin);
    errno = cause;
    return renamed || linked;
}

static bool copy_file(int from_folder, int to_folder, const char *name,
                      struct ms_heartbeat *heartbeat)
{
    enum { BYTES_AT_ONCE = 16 << 20 };
    int from = openat(from_folder, name, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return false;
    int to = openat(to_folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t sent = -1;
    while (to >= 0 && (sent = sendfile(to, from, NULL, BYTES_AT_ONCE)) > 0)
        ms_heartbeat_tick(heartbeat);
    close(from);
    return to >= 0 && close(to) == 0 && sent == 0;
}

static bool copy_folder(const char *from, const char *to, struct ms_heartbeat *heartbeat)
{
    int to_folder = mkdir(to, 0700) == 0 ? open(to, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (to_folder < 0)
        return false;
    DIR *listing = opendir(from);
    bool copied = listing;
    for (const struct dirent *entry; copied && (entry = readdir(listing));) {
        char *inner = ms_format("%s/%s", from, entry->d_name);
        char *inner_copy = ms_format("%s/%s", to, entry->d_name);
        struct stat status = {0};
        lstat(inner, &status);
        copied = entry->d_name[0] == '.' ||
                 (S_ISDIR(status.st_mode)
                      ? copy_folder(inner, inner_copy, heartbeat)
                      : copy_file(dirfd(listing), to_folder, entry->d_name, heartbeat));
        free(inner);
        free(inner_copy);
    }
    if (listing)
        closedir(listing);
    close(to_folder);
    return copied;
}

bool ms_folder_settle(struct ms_folder *folder, struct ms_heartbeat *heartbeat)
{
    if (!folder->origin)
        return true;
    char *copy = ms_format("%s.part", folder->path);
    bool settled = copy_folder(folder->origin, copy, heartbeat) && unlink(folder->path) == 0 &&
                   rename(copy, folder->path) == 0;
    int cause = errno;
    ms_folder_remove(&(struct ms_folder){.path = settled ? folder->origin : copy});
    if (settled)
        (void)!symlink(folder->path, folder->origin);
    free(copy);
    errno = cause;
    return settled;
}
