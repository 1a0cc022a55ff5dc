/* SPDX-License-Identifier: Apache-2.0 */
/* libacl_rt.so and libascendcl.so: every call goes on to its Impl in another library. */
#include <sim/acl.h>

#define FORWARD(name, parameters, arguments)                                                       \
    int name parameters                                                                            \
    {                                                                                              \
        return name##Impl arguments;                                                               \
    }
ACL_CALLS(FORWARD)
