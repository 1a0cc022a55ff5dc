/* SPDX-License-Identifier: Apache-2.0 */
/* The first collector's shards, for shards.c and shard_routing.c alone. */
#ifndef MS_CAPTURE_SHARD_SET_H
#define MS_CAPTURE_SHARD_SET_H

#include "capture/collector.h"

struct shard {
    unsigned number; /* 0 stands for the first collector */
    int channel;     /* -1 once the shard is lost */
    struct ms_session *session;
    size_t ranks;
};

struct ms_shards {
    pid_t supervisor;
    int socket;
    bool may_start_more;
    bool one_failed;
    uint64_t announced_ranks;     /* of this host, by the launcher */
    MS_ARRAY(struct shard *) all; /* by number */
    ms_map by_rank;
    ms_map members; /* by pid */
};

/* `ranks` are those of this host. */
uint64_t ms_collectors_wanted(const struct ms_pipeline *pipeline, uint64_t ranks);
/* Starts one more, if that is still possible. */
void ms_shards_add(struct ms_collector *collector);
/* `connection` may be -1. False if the shard has not got the message. */
bool ms_shards_tell(struct ms_collector *collector, struct shard *shard,
                    struct ms_shard_message message, int connection);

#endif
