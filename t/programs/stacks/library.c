/* SPDX-License-Identifier: Apache-2.0 */
/* Built twice with other values of NAME, to give two libraries that load at one address. */
#include "marked.h"

static FRAME void NAME(int number)
{
    volatile char frame[sizeof __func__ * 16];
    KEEP(frame);
    MARK(number); /* library */
}

void entry(int number);

void entry(int number)
{
    NAME(number);
    KEEP(0);
}
