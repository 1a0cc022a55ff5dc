/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reports of a running job. The collector forks, and the child writes the report from its copy of
 * the state while the collector goes on reading the rings. One child runs at a time.
 * A shard's child only saves its results, when that of the first collector asks for them.
 */
#ifndef MS_CAPTURE_REFRESH_H
#define MS_CAPTURE_REFRESH_H

struct ms_collector;
struct ms_refresh;

struct ms_refresh *ms_refresh_new(struct ms_collector *collector);
/* Answers on a copy of the connection, with the path of a summary that is newer than this call. */
void ms_refresh_request(struct ms_refresh *refresh, int connection);
/* Of a shard. It makes the next report come sooner. */
void ms_refresh_note_failed_request(struct ms_refresh *refresh);
/* Between two rounds: reaps the child, and starts the next one if it is due. */
void ms_refresh_poll(struct ms_refresh *refresh);
/* Ends the child first, so that it cannot replace the final outputs. */
void ms_refresh_free(struct ms_refresh *refresh);

#endif
