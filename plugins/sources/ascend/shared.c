/* SPDX-License-Identifier: Apache-2.0 */
/* The variable through which one probe tells another what it has taken care of. */
#include "ascend.h"

__thread struct ascend_thread ascend_thread;
