/* SPDX-License-Identifier: Apache-2.0 */
/* The commands that ask a running job. Their results go to standard output. */
#ifndef MS_CLI_RUNNING_H
#define MS_CLI_RUNNING_H

#include "cli/arguments.h"

ms_refusal ms_command_status(const struct ms_arguments *arguments);
ms_refusal ms_command_control(const struct ms_arguments *arguments);

#endif
