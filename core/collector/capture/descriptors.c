/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/descriptors.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

void ms_descriptors_reserve(void)
{
    /* Read-only, so that a write fails as it would have. */
    int fd;
    while ((fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

static void close_chosen(bool (*is_chosen)(int fd, const void *context), const void *context)
{
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && is_chosen(fd, context))
            close(fd);
    }
    closedir(listing);
}

/* All that memscope opens itself is closed on exec, and nothing inherited can be. */
static bool is_inherited(int fd, const void *context)
{
    (void)context;
    return fcntl(fd, F_GETFD) == 0;
}

void ms_descriptors_close_inherited(void)
{
    close_chosen(is_inherited, NULL);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close(STDIN_FILENO);
    ms_descriptors_reserve();
}

struct kept {
    const int *fds;
    size_t count;
};

static bool is_other_channel(int fd, const void *context)
{
    const struct kept *kept = context;
    for (size_t at = 0; at < kept->count; at++)
        if (kept->fds[at] == fd)
            return false;
    /* fstat() would make NFS write out its cache. */
    struct statx file;
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0 &&
           (S_ISSOCK(file.stx_mode) || S_ISFIFO(file.stx_mode));
}

void ms_descriptors_close_channels(const int *kept, size_t count)
{
    close_chosen(is_other_channel, &(struct kept){kept, count});
}

void ms_descriptors_redirect_output(int fd)
{
    fd = fd >= 0 ? fd : open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(fd, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
    close(fd);
}

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(2 * sizeof(int))];
};

bool ms_descriptors_send(int socket, struct iovec message, const int fds[2])
{
    enum { MAX_WAIT_MS = 1000 };
    size_t size = ((fds[0] >= 0) + (fds[1] >= 0)) * sizeof *fds;
    union rights rights = {.room = {0}};
    rights.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), fds, size);
    struct msghdr header = {.msg_iov = &message,
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = size ? CMSG_SPACE(size) : 0};
    /* Except for root, descriptors in flight count against the limit until their process wakes. */
    for (int waited_ms = 0; sendmsg(socket, &header, MSG_NOSIGNAL) < 0; waited_ms++) {
        if (errno != ETOOMANYREFS || waited_ms == MAX_WAIT_MS)
            return false;
        usleep(1000);
    }
    return true;
}

ssize_t ms_descriptors_receive(int socket, struct iovec message, int fds[2])
{
    union rights rights;
    struct msghdr header = {.msg_iov = &message,
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights};
    ssize_t size = recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    fds[0] = fds[1] = -1;
    if (size >= 0 && CMSG_FIRSTHDR(&header))
        memcpy(fds, CMSG_DATA(&rights.header), rights.header.cmsg_len - CMSG_LEN(0));
    return size;
}
