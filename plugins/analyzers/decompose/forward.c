/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads the forward pass off the Python stack: it is whatever runs inside the call of a PyTorch
 * module. Hooks on modules would tell the same, but they slow the job and change its kernels.
 */
#include "decompose.h"

enum verdict { UNKNOWN, INSIDE, OUTSIDE };

bool in_forward_pass(struct decompose *d, const ms_site *site)
{
    uint8_t *verdict = MS_TABLE_AT(&d->sites, site->index, uint8_t);
    if (*verdict == UNKNOWN)
        *verdict = is_in_forward_pass(site->stack) ? INSIDE : OUTSIDE;
    return *verdict == INSIDE;
}
