/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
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

void ms_descriptors_close_inherited(void)
{
    DIR *listing = opendir("/proc/self/fd");
    if (listing) {
        for (const struct dirent *entry; (entry = readdir(listing));) {
            int fd = (int)strtol(entry->d_name, NULL, 10);
            /* All that memscope opens itself is closed on exec, and nothing inherited can be. */
            if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
                close(fd);
        }
        closedir(listing);
    }
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close(STDIN_FILENO);
    ms_descriptors_reserve();
}

void ms_descriptors_redirect_output(int fd)
{
    fd = fd >= 0 ? fd : open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(fd, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
    close(fd);
}
