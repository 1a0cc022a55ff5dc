/* SPDX-License-Identifier: Apache-2.0 */
/* An ACL program that does what its arguments or its input say. See t/sim/README.md. */
#include "script/script.h"

#include <sim/acl.h>

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_WORDS 16
#define MAX_VARIABLES 1024
#define MAX_THREADS 256

struct variables {
    size_t count;
    struct {
        char name[24];
        struct value value;
    } items[MAX_VARIABLES];
};

struct thread {
    pthread_t id;
    size_t first_line;
    int32_t device;
    struct variables variables;
};

static char *(*lines)[MAX_WORDS];
static size_t line_count;
static struct thread *threads[MAX_THREADS];
static size_t thread_count;
static bool stopping;
static __thread struct variables *variables;
__thread int32_t script_device;

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("acl_script: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(2);
}

static struct value *find_variable(const char *name, size_t length)
{
    for (size_t i = 0; i < variables->count; i++)
        if (!strncmp(variables->items[i].name, name, length) && !variables->items[i].name[length])
            return &variables->items[i].value;
    return NULL;
}

struct value *variable(const char *name)
{
    struct value *found = find_variable(name, strlen(name));
    if (found)
        return found;
    if (variables->count == MAX_VARIABLES || strlen(name) >= sizeof(variables->items->name))
        die("no room for the variable %s", name);
    memcpy(variables->items[variables->count].name, name, strlen(name) + 1);
    return &variables->items[variables->count++].value;
}

struct value value_of(const char *word)
{
    if (!word)
        return (struct value){0};
    size_t length = strcspn(word, "+");
    const struct value *found = find_variable(word, length);
    if (!found)
        die("%s is not set", word);
    size_t offset = word[length] ? number(word + length + 1, 0) : 0;
    return (struct value){(char *)found->pointer + offset, found->size - offset};
}

uint64_t number(const char *word, uint64_t otherwise)
{
    static const char units[] = "KMGT";
    if (!word)
        return otherwise;
    char *unit;
    uint64_t value = strtoull(word, &unit, 0);
    const char *power = strchr(units, *unit);
    if (unit == word || !power)
        die("%s is no number", word);
    return *unit ? value << 10 * (power - units + 1) : value;
}

int choice(const char *word, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (!word || !strcmp(word, choices[i]))
            return i;
    die("%s is no choice here", word);
}

const char *optional(char **words, int position)
{
    for (int i = 0; i < position; i++)
        if (!words[i])
            return NULL;
    return words[position];
}

static int dispatch(char **words);

/* Functions that differ only in name, so that a script can allocate from several call sites. */
#define SITE(n)                                                                                    \
    static __attribute__((noipa)) int site_##n(char **words)                                       \
    {                                                                                              \
        volatile int result = dispatch(words);                                                     \
        return result;                                                                             \
    }
SITE(0)
SITE(1)
SITE(2)
SITE(3)
SITE(4)
SITE(5)
SITE(6)
SITE(7)

static int at_site(char **words)
{
    static int (*const sites[])(char **) = {site_0, site_1, site_2, site_3,
                                            site_4, site_5, site_6, site_7};
    return sites[number(words[0], 0) % 8](words + 1);
}

static int try(char **words)
{
    printf("%d\n", dispatch(words));
    return 0;
}

static int join(char **words)
{
    __atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
    while (thread_count) {
        pthread_join(threads[--thread_count]->id, NULL);
        free(threads[thread_count]);
    }
    stopping = false;
    for (int status; wait(&status) > 0;)
        if (status)
            return status;
    return 0;
}

static int dispatch(char **words)
{
    static const struct command own[] = {
        {"at", 2, at_site}, {"try", 1, try}, {"join", 0, join}, {NULL}};
    static const struct command *const tables[] = {memory_commands,
                                                   mstx_commands,
                                                   device_commands,
                                                   process_commands,
                                                   profiling_commands,
                                                   own,
                                                   NULL};
    for (const struct command *const *table = tables; *table; table++) {
        for (const struct command *command = *table; command->name; command++) {
            if (strcmp(command->name, words[0]) != 0)
                continue;
            if (!optional(words, command->least_words))
                die("%s takes at least %d arguments", words[0], command->least_words);
            return command->run(words + 1);
        }
    }
    die("no such command: %s", words[0]);
}

static bool is(size_t line, const char *word)
{
    return !strcmp(lines[line][0], word);
}

static bool opens_block(size_t line)
{
    return is(line, "repeat") || is(line, "until_join") || is(line, "thread") || is(line, "fork");
}

static size_t block_end(size_t line)
{
    for (line++; line < line_count && !is(line, "end"); line++)
        if (opens_block(line))
            line = block_end(line);
    return line;
}

static void run_from(size_t line);

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    variables = &thread->variables;
    script_device = thread->device;
    if (script_device >= 0 && aclrtSetDevice(script_device))
        die("a thread cannot use device %d", script_device);
    run_from(thread->first_line);
    return NULL;
}

static void start_thread(size_t line)
{
    struct thread *thread = thread_count < MAX_THREADS ? malloc(sizeof(*thread)) : NULL;
    if (!thread)
        die("too many threads");
    *thread = (struct thread){.first_line = line, .device = script_device, .variables = *variables};
    threads[thread_count++] = thread;
    if (pthread_create(&thread->id, NULL, run_thread, thread))
        die("cannot start a thread");
}

static void start_child(size_t line)
{
    pid_t child = fork();
    if (child < 0)
        die("cannot fork");
    if (child == 0) {
        thread_count = 0;
        run_from(line);
        exit(0);
    }
}

static void run_block(size_t line)
{
    if (is(line, "thread")) {
        start_thread(line + 1);
    } else if (is(line, "fork")) {
        start_child(line + 1);
    } else if (is(line, "repeat")) {
        for (uint64_t left = number(lines[line][1], 1); left; left--)
            run_from(line + 1);
    } else {
        uint64_t rounds = 0;
        for (; !rounds || !__atomic_load_n(&stopping, __ATOMIC_RELAXED); rounds++)
            run_from(line + 1);
        printf("%llu\n", (unsigned long long)rounds);
    }
}

static void run_from(size_t line)
{
    for (; line < line_count && !is(line, "end"); line++) {
        if (opens_block(line)) {
            run_block(line);
            line = block_end(line);
            continue;
        }
        int result = dispatch(lines[line]);
        if (result)
            die("command %zu, %s, failed with %d", line + 1, lines[line][0], result);
    }
}

/* Cuts one command off the text, in place. Double quotes keep a word together. */
static char *split_words(char *text, char **words)
{
    for (int count = 0;;) {
        text += strspn(text, " \t");
        bool quoted = *text == '"';
        char *word = text + quoted;
        text = word + strcspn(word, quoted ? "\"" : " \t;\n");
        if (count == MAX_WORDS - 1)
            die("too many words");
        if (quoted || text > word)
            words[count++] = word;
        char separator = *text;
        if (separator)
            *text++ = '\0';
        if (!separator || separator == ';' || separator == '\n')
            return text;
    }
}

static void parse(char *text)
{
    while (*text) {
        if (line_count % 1024 == 0 &&
            !(lines = realloc(lines, (line_count + 1024) * sizeof(*lines))))
            die("out of memory");
        memset(lines[line_count], 0, sizeof(*lines));
        text = split_words(text, lines[line_count]);
        line_count += lines[line_count][0] != NULL;
    }
}

int main(int argc, char **argv)
{
    static struct variables own;
    static char *input;
    size_t room = 0;
    variables = &own;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++)
        parse(strdup(argv[i]));
    if (argc == 1 && getdelim(&input, &room, '\0', stdin) > 0)
        parse(input);

    script_device = -1;
    bool bare = line_count && is(0, "bare");
    if (!bare && (aclInit(NULL) || aclrtSetDevice(script_device = 0)))
        die("cannot open device 0");
    run_from(bare);
    if (join(NULL))
        die("a child failed");
    /* With no reset, which would free the blocks that a test expects to be live. */
    return !bare && aclFinalize();
}
