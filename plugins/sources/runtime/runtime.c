/* SPDX-License-Identifier: Apache-2.0 */
/* The runtime source. Its probe does all the work. */
#include <memscope/plugin.h>

MS_PLUGIN(.name = "runtime",
          .help = "Ascend kernel launches, and the runtime's own copies and fills",
          .role = MS_SOURCE, .flags = MS_PLUGIN_ALLOWS_FOLDING, .probe = "runtime-probe.so");
