/* SPDX-License-Identifier: Apache-2.0 */
/* The atb source. Its probe does all the work. */
#include <memscope/plugin.h>

MS_PLUGIN(.name = "atb", .help = "operators, kernels and tensors of Ascend Transformer Boost",
          .role = MS_SOURCE, .flags = MS_PLUGIN_ALLOWS_FOLDING, .probe = "atb-probe.so");
