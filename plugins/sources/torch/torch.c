/* SPDX-License-Identifier: Apache-2.0 */
/* The probe does all the work. The Python package attaches to PyTorch wherever it finds it. */
#include <memscope/plugin.h>

MS_PLUGIN(.name = "torch",
          .help = "PyTorch's CPU and CUDA allocators, its operators, and the steps of optimizers",
          .role = MS_SOURCE, .flags = MS_PLUGIN_ALLOWS_FOLDING, .probe = "torch-probe.so");
