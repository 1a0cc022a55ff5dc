/* SPDX-License-Identifier: Apache-2.0 */
/* The variables through which one probe tells another what it has taken care of. */
#include "ascend.h"

THREAD_LOCAL struct ascend_thread ascend_thread;
bool ascend_has_task_records;
