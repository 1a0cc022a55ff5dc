/* SPDX-License-Identifier: Apache-2.0 */
/* The names of CANN modules and page sizes, as the driver numbers them. */
#include "cann_names.h"

/* clang-format off */
static const char *const modules[MODULE_COUNT] = {
    [0] = "UNKNOWN", "IDEDD", "IDEDH", "HCCL", "FMK", "HIAIENGINE", "DVPP", "RUNTIME", "CCE", "HLT",
    [22] = "DEVMM", "TSDRV", "LIBMEDIA", "CCECPU", "ASCENDDK", "HCCP_SCHE", "HCCP", "ROCE",
    [30] = "TEFUSION", "PROFILING", "DP", "APP",
    [35] = "TSDUMP", "AICPU", "AICPU_SCHE", "TDT", "FE", "MD", "MB", "ME",
    [45] = "GE",
    [48] = "ASCENDCL",
    [54] = "PROCMGR",
    [56] = "AIVECTOR", "TBE", "FV",
    [60] = "TUNE", "HSS", "FFTS", "OP", "UDF", "HICAID", "TSYNC", "AUDIO", "TPRT", "ASCENDCKERNEL",
    [70] = "ASYS", "ATRACE", "RTC", "SYSMONITOR", "AML", "MBUFF", "CUSTOM_SCHE",
};
/* clang-format on */

const char *module_name(uint32_t module)
{
    return modules[module < MODULE_COUNT && modules[module] ? module : 0];
}

const char *page_type_name(uint32_t page_type)
{
    static const char *const names[PAGE_TYPE_COUNT] = {"normal", "huge", "giant"};
    return names[page_type < PAGE_TYPE_COUNT ? page_type : 0];
}
