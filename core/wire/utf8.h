/* SPDX-License-Identifier: Apache-2.0 */
/* Python's strings as UTF-8. Both processes convert them, and must get the same bytes. */
#ifndef MS_WIRE_UTF8_H
#define MS_WIRE_UTF8_H

#include <stdint.h>

#define MS_MAX_UTF8_BYTES 4 /* of one character */

/* Returns the end of what it wrote. */
static inline char *ms_put_utf8(char *text, uint32_t code_point)
{
    /* Python keeps a byte of a file name that is not UTF-8 as a lone surrogate. */
    if (code_point < 0x80 || (code_point >= 0xdc80 && code_point <= 0xdcff)) {
        *text++ = (char)code_point;
        return text;
    }
    int more = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
    *text++ = (char)(0xff80 >> more | code_point >> 6 * more);
    while (more--)
        *text++ = (char)(0x80 | (code_point >> 6 * more & 0x3f));
    return text;
}

#endif
