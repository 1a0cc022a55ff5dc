/* SPDX-License-Identifier: Apache-2.0 */
/* An input of the ring target is a list of moves that two programs make. */
#ifndef MS_T_FUZZ_RING_H
#define MS_T_FUZZ_RING_H

#include <stdint.h>

enum action {
    WRITE,  /* the next `value` bytes, as a probe would */
    SCRAWL, /* the same, but they keep their own sequence number */
    ROUND,  /* the collector's turn, `value` microseconds later */
    FLUSH,
    DIE, /* `value` is as from waitpid() */
    SET_HEAD,
    SET_TAIL,
    SET_SEQUENCE,
    SET_COUNTS,
    SET_LOST,
    ACTION_COUNT,
};

struct move {
    uint8_t action;
    uint8_t program;
    uint16_t ring;
    uint32_t value;
};

#endif
