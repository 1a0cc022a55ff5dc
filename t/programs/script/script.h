/* SPDX-License-Identifier: Apache-2.0 */
/* What the commands of acl_script share. t/sim/README.md describes the language. */
#ifndef SCRIPT_H
#define SCRIPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `words` are the arguments, ending in NULL. A result other than 0 is a failure. */
struct command {
    const char *name;
    int least_words;
    int (*run)(char **words);
};

/* Each table ends with a NULL name. */
extern const struct command device_commands[], memory_commands[], mstx_commands[],
    process_commands[], profiling_commands[];

/* A variable holds an address or handle, and a size. A new thread starts with a copy of all. */
struct value {
    void *pointer;
    size_t size;
};

/* Makes the variable if need be. */
struct value *variable(const char *name);
/* The value of `name` or `name+OFFSET`; a null value for a NULL word. */
struct value value_of(const char *word);
/* A number such as 512, 4K, 2M or 1G; `otherwise` for a NULL word. */
uint64_t number(const char *word, uint64_t otherwise);
/* The position of `word` among NULL-ended choices; 0 for a NULL word. */
int choice(const char *word, const char *const *choices);
/* The word at `position`, or NULL if there are fewer. */
const char *optional(char **words, int position);

/* The device that this thread chose last. */
extern __thread int32_t script_device;

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
