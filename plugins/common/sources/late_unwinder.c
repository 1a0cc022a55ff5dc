/* SPDX-License-Identifier: Apache-2.0 */
/*
 * For a probe that is built with -fexceptions: the two functions that its cleanups need, found when
 * the first exception passes. Linked to libgcc_s, the probe would load the system's copy into every
 * process, ahead of a newer one that the program brings along and cannot run without.
 */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define PERSONALITY "__gcc_personality_v0"
#define RESUME "_Unwind_Resume"
#define CONTINUE_UNWINDING 8

/* Declared here, since <unwind.h> would export them to the program. */
int personality(int version, int actions, uint64_t class, void *exception,
                void *context) __asm__(PERSONALITY);
void resume(void *exception) __asm__(RESUME);

static void *find(void **kept, const char *symbol)
{
    void *found = __atomic_load_n(kept, __ATOMIC_RELAXED);
    if (found)
        return found;
    found = dlsym(RTLD_DEFAULT, symbol);
    if (!found) { /* Python's modules have it in their local scope */
        void *library = dlopen("libgcc_s.so.1", RTLD_LAZY);
        found = library ? dlsym(library, symbol) : NULL;
    }
    __atomic_store_n(kept, found, __ATOMIC_RELAXED);
    return found;
}

int personality(int version, int actions, uint64_t class, void *exception, void *context)
{
    static void *kept;
    typeof(personality) *real = find(&kept, PERSONALITY);
    /* With no unwinder to be had, no cleanup runs, and so none resumes. */
    return real ? real(version, actions, class, exception, context) : CONTINUE_UNWINDING;
}

void resume(void *exception)
{
    static void *kept;
    ((typeof(resume) *)find(&kept, RESUME))(exception);
}
