/* SPDX-License-Identifier: Apache-2.0 */
/* Makes a test program of one CUnit suite: UNIT_MAIN("bus", UNIT(first), UNIT(second)) */
#ifndef MS_T_UNIT_H
#define MS_T_UNIT_H

#include <CUnit/Basic.h>
#include <stdint.h>

#define UNIT(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

#define UNIT_MAIN(name, ...)                                                                       \
    int main(void)                                                                                 \
    {                                                                                              \
        CU_TestInfo tests[] = {__VA_ARGS__, CU_TEST_INFO_NULL};                                    \
        return unit_run(name, tests);                                                              \
    }

static inline int unit_run(const char *name, CU_TestInfo *tests)
{
    CU_SuiteInfo suites[] = {{.pName = name, .pTests = tests}, CU_SUITE_INFO_NULL};
    if (CU_initialize_registry() != CUE_SUCCESS || CU_register_suites(suites) != CUE_SUCCESS)
        return 1;
    CU_basic_run_tests();
    unsigned failures = CU_get_number_of_failures();
    CU_cleanup_registry();
    return failures != 0;
}

/* A seeded generator for property tests. */
static inline uint64_t unit_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return *state >> 24;
}

#endif
