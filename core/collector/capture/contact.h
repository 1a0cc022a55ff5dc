/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How a command finds the collector of a run. A hidden file in the run's folder names the socket.
 * The collector holds a lock on that file, and empties it when it begins to finish the outputs.
 */
#ifndef MS_CAPTURE_CONTACT_H
#define MS_CAPTURE_CONTACT_H

#include "host/folder.h"

struct ms_contact {
    int folder;
    int file; /* -1 if it could not be written */
};

#define MS_NO_CONTACT ((struct ms_contact){-1, -1})

/* ---- In the collector, in this order ---- */

struct ms_contact ms_contact_publish(struct ms_folder *folder, const char *socket_name);
void ms_contact_stop_answering(struct ms_contact contact);
void ms_contact_remove(struct ms_contact contact);

/* ---- In a command ---- */

enum ms_answer { MS_AGREED, MS_REFUSED, MS_FORBIDDEN /* to this user */, MS_NOT_RUNNING };

/*
 * Sends a control request to the run in `folder`. The caller frees `*text`: the answer, the cause
 * of a refusal, or NULL. If the run is just finishing, this waits until its outputs are complete.
 */
enum ms_answer ms_contact_ask(const char *folder, const char *request, char **text);
/* Its two halves, for a connection that is open. */
bool ms_contact_send(int connection, const char *request);
enum ms_answer ms_contact_receive(int connection, char **text);
bool ms_contact_is_running(const char *folder);

#endif
