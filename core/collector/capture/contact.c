/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/contact.h"

#include "wire/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define CONTACT_NAME ".collector"
#define MAX_SOCKET_NAME 64

struct ms_contact ms_contact_publish(struct ms_folder *folder, const char *socket_name)
{
    if (!folder->path)
        return MS_NO_CONTACT;
    struct ms_contact contact = {fcntl(folder->fd, F_DUPFD_CLOEXEC, 0),
                                 ms_folder_create_file(folder, CONTACT_NAME, NULL)};
    flock(contact.file, LOCK_EX | LOCK_NB);
    if (dprintf(contact.file, "%s", socket_name) > 0)
        return contact;
    ms_contact_remove(contact);
    return MS_NO_CONTACT;
}

void ms_contact_stop_answering(struct ms_contact contact)
{
    (void)!ftruncate(contact.file, 0);
}

void ms_contact_remove(struct ms_contact contact)
{
    if (contact.file >= 0) {
        unlinkat(contact.folder, CONTACT_NAME, 0);
        close(contact.file);
    }
    if (contact.folder >= 0)
        close(contact.folder);
}

static int open_contact(const char *folder)
{
    char *path = ms_format("%s/" CONTACT_NAME, folder);
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int cause = errno;
    free(path);
    errno = cause;
    return file;
}

static bool is_locked(int file)
{
    return flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

/* -1 unless a collector of this user listens. Anyone can bind the name of a killed one. */
static int connect_to_collector(int file)
{
    char name[MAX_SOCKET_NAME] = "";
    if (pread(file, name, sizeof name - 1, 0) <= 0 || !ms_starts_with(name, MS_SOCKET_PREFIX))
        return -1;
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct timeval timeout = {.tv_sec = MS_REPLY_SECONDS};
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    struct sockaddr_un address;
    socklen_t address_size = ms_socket_address(&address, name);
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    if (connect(connection, (struct sockaddr *)&address, address_size) == 0 &&
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0 &&
        peer.uid == geteuid())
        return connection;
    close(connection);
    return -1;
}

bool ms_contact_send(int connection, const char *request)
{
    struct ms_request header = {MS_PROTOCOL, MS_REQUEST_CONTROL};
    struct iovec parts[] = {{&header, sizeof header}, {(char *)request, strlen(request)}};
    return sendmsg(connection, &(struct msghdr){.msg_iov = parts, .msg_iovlen = MS_COUNT(parts)},
                   MSG_NOSIGNAL) > 0;
}

enum ms_answer ms_contact_receive(int connection, char **text)
{
    struct {
        struct ms_reply header;
        char text[MS_MAX_REQUEST + 1];
    } reply = {0};
    ssize_t size =
        TEMP_FAILURE_RETRY(recv(connection, &reply, sizeof reply.header + MS_MAX_REQUEST, 0));
    if (size < (ssize_t)sizeof reply.header)
        return MS_NOT_RUNNING;
    *text = ms_format("%s", reply.text);
    return reply.header.agreed ? MS_AGREED : MS_REFUSED;
}

static enum ms_answer refuse_other_user(const char *folder, char **text)
{
    *text = ms_format("%s: only the user who runs a job can ask it", folder);
    return MS_FORBIDDEN;
}

static enum ms_answer ask(int file, const char *folder, const char *request, char **text)
{
    struct stat status = {0};
    /* Root can read the file, and a collector would mistake it for a process of the job. */
    if (geteuid() == 0 && fstat(file, &status) == 0 && status.st_uid != 0 && is_locked(file))
        return refuse_other_user(folder, text);
    int connection = connect_to_collector(file);
    enum ms_answer answer = ms_contact_send(connection, request)
                                ? ms_contact_receive(connection, text)
                                : MS_NOT_RUNNING;
    if (connection >= 0)
        close(connection);
    if (answer == MS_NOT_RUNNING && fstat(file, &status) == 0 && status.st_size == 0)
        flock(file, LOCK_SH);
    return answer;
}

enum ms_answer ms_contact_ask(const char *folder, const char *request, char **text)
{
    *text = NULL;
    int file = open_contact(folder);
    if (file < 0)
        return errno == EACCES ? refuse_other_user(folder, text) : MS_NOT_RUNNING;
    enum ms_answer answer = ask(file, folder, request, text);
    close(file);
    return answer;
}

bool ms_contact_is_running(const char *folder)
{
    int file = open_contact(folder);
    bool running = file >= 0 && is_locked(file);
    if (file >= 0)
        close(file);
    return running;
}
