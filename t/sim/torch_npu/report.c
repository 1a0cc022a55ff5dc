/* SPDX-License-Identifier: Apache-2.0 */
/* torch_npu makes the domain anew for each event, and leaves fields uninitialised. */
#include "report.h"

#include <sim/mstx.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GARBAGE 0x5a5a5a5a
#define WILD ((void *)0x10)

bool shares_domain;
static bool enabled;

static bool finds_client_library(void)
{
    const char *home = getenv("ASCEND_HOME_PATH");
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/lib64/libms_tools_ext.so", home ? home : "");
    return !home || access(path, R_OK) == 0;
}

/* It reports only to a tool that is preloaded under this file name. */
__attribute__((constructor)) static void look_for_tool(void)
{
    const char *preload = getenv("LD_PRELOAD");
    char *list = strdup(preload ? preload : "");
    char path[PATH_MAX];
    for (char *rest = list; rest && !enabled;)
        enabled = realpath(strsep(&rest, ":"), path) &&
                  !strcmp(basename(path), "libascend_kernel_hook.so");
    free(list);
    const char *release = getenv("ASCEND_SIM_TORCH_NPU");
    shares_domain = release && strcmp(release, "7.1") == 0;
    bool too_old = release && strcmp(release, "6.0") == 0;
    enabled = enabled && !too_old && finds_client_library() && mstxDomainCreateA("test");
}

void report_reserved(const char *domain, int device, const void *address, uint64_t total)
{
    mstx_range range = {device, address, total};
    if (enabled)
        mstxMemHeapRegister(mstxDomainCreateA(domain), &(mstx_heap){GARBAGE, GARBAGE, &range});
}

void report_region(const char *domain, int device, const void *address, uint64_t size)
{
    mstx_range range = {device, address, size};
    if (enabled)
        mstxMemRegionsRegister(mstxDomainCreateA(domain),
                               &(mstx_regions){WILD, GARBAGE, 1, &range, WILD});
}

void report_release(const char *domain, const void *address)
{
    mstx_reference reference = {MSTX_BY_ADDRESS, address};
    if (enabled)
        mstxMemRegionsUnregister(mstxDomainCreateA(domain), &(mstx_references){1, &reference});
}
