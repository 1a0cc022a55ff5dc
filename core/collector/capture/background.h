/* SPDX-License-Identifier: Apache-2.0 */
/* Decides whether the processes that the program left behind are still worth tracing. */
#ifndef MS_CAPTURE_BACKGROUND_H
#define MS_CAPTURE_BACKGROUND_H

#include "util/util.h"

#include <sys/types.h>

struct ms_collector;
struct ms_shard_news;

struct ms_background {
    ms_map processes; /* by pid */
    char *marker;     /* NAME=VALUE, in the environment of every process of the job */
    pid_t session;    /* the program's */
    uint64_t given_idle_limit;
    uint64_t begin_time; /* all times are of CLOCK_BOOTTIME, as in /proc */
    uint64_t sample_time;
    uint64_t work_time;        /* when any process last worked */
    uint64_t program_end_time; /* or 0 */
    bool program_failed;
};

enum ms_background_state {
    MS_BACKGROUND_IDLE,    /* no process is left, or only idle ones */
    MS_BACKGROUND_UNKNOWN, /* they may yet end, or turn out to be idle */
    MS_BACKGROUND_RUNNING,
};

void ms_background_init(struct ms_background *background, const char *socket_name, pid_t session);
void ms_background_free(struct ms_background *background);
/* For a process of the job that is no peer. */
void ms_background_track(struct ms_background *background, pid_t pid);
/* Call it often, also while the program runs. */
void ms_background_sample(struct ms_collector *collector);
void ms_background_program_ended(struct ms_background *background, bool failed);
/* Forgets the processes that have ended, and updates the others. A shard sends its news. */
void ms_background_refresh(struct ms_collector *collector);
/* For MS_NEWS_UNTRACED and MS_NEWS_RANK_OR_DEVICE. */
void ms_background_take_news(struct ms_background *background, const struct ms_shard_news *news);
/* Looks for processes of the job that have not joined yet. */
void ms_background_search(struct ms_collector *collector);
enum ms_background_state ms_background_judge(struct ms_collector *collector);

#endif
