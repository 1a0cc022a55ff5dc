/* SPDX-License-Identifier: Apache-2.0 */
/* The names of kernels. Ask only about what a launch has just accepted. Each may return 0. */
#ifndef MS_RUNTIME_KERNELS_H
#define MS_RUNTIME_KERNELS_H

#include <memscope/probe.h>

/* For a host function or symbol that the program has registered as standing for a kernel. */
ms_key stub_name(const void *stub);
/* For a function handle, or such a symbol. */
ms_key function_name(const void *function);
/* For the kernel that a tiling key picks from a binary. */
ms_key tiled_name(void *binary, uint64_t tiling_key);
/* For text, or NULL, that the launch call itself was given. */
ms_key given_name(const char *text);

#endif
