/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The contract between memscope and a source, analyzer or sink.
 *
 * Every callback runs on the collector's one thread, and every function here must be called from
 * a callback. Arguments are borrowed for the call. Results belong to the host and last until the
 * plugin is closed, unless a comment says otherwise.
 */
#ifndef MEMSCOPE_PLUGIN_H
#define MEMSCOPE_PLUGIN_H

#include <memscope/event.h>
#include <memscope/util.h>

#define MS_ABI 1

/* One use of a plugin in a pipeline. */
typedef struct ms_instance ms_instance;

typedef enum ms_role { MS_SOURCE, MS_ANALYZER, MS_SINK } ms_role;

typedef struct ms_list {
    const char *const *items;
    size_t count;
} ms_list;

/* Each type names the field that the host fills in the plugin's state. */
typedef enum ms_option_type {
    MS_OPTION_BOOL,    /* bool */
    MS_OPTION_INTEGER, /* int64_t, within min and max unless both are 0 */
    MS_OPTION_BYTES,   /* uint64_t, written as 4096, 64KiB or 1.5GB */
    MS_OPTION_REAL,    /* double */
    MS_OPTION_TEXT,    /* const char *, NULL if unset */
    MS_OPTION_CHOICE,  /* int: the position in `choices` */
    MS_OPTION_LIST,    /* ms_list, of `choices` if given */
} ms_option_type;

/* The one source of an option's parsing, default, validation and help. */
typedef struct ms_option {
    const char *name;
    ms_option_type type;
    size_t offset;       /* offsetof() the field in the state */
    const char *initial; /* the default, as a user would write it, or NULL */
    const char *help;
    int64_t min;
    int64_t max;
    const char *const *choices; /* ends in NULL */
} ms_option;

enum ms_plugin_flag {
    /* A sink that wants MS_EVENT_HIDDEN events too. Analyzers and sources always get them. */
    MS_PLUGIN_SEES_HIDDEN = 1 << 0,
    /* Works on kernels alone, so listing it adds `kernel` to a `level` that the user left out. */
    MS_PLUGIN_WANTS_KERNELS = 1 << 1,
    /* A sink whose file is the one for people to open, so the digest ends with its path. */
    MS_PLUGIN_MAKES_PAGE = 1 << 2,
    /*
     * After `forget` of a process that is `folded`, the plugin uses nothing of it: no thread, pool,
     * site or finding. They are freed, and their indexes are used again. The source that publishes
     * the MS_PROCESS_END may read `folded` when that call returns. If any plugin of a run lacks
     * this flag, all processes last until `close`.
     */
    MS_PLUGIN_ALLOWS_FOLDING = 1 << 3,
};

/* What a probe sent with ms_probe_send(). It comes from the program: check it before use. */
typedef struct ms_message {
    ms_thread *thread;
    uint64_t time;
    const ms_stack *stack; /* or NULL */
    const void *data;      /* 8-byte aligned; lasts for the callback */
    size_t size;
} ms_message;

/* A file that `memscope replay` or `compare` offers to a reader. */
typedef struct ms_offered_file {
    const char *path;
    const char *head; /* its first 16 KiB; of a pipe, perhaps only 512 bytes. A NUL follows. */
    size_t head_size;
    bool named; /* by the user, and not found in a folder */
} ms_offered_file;

/* The first reader that answers MS_MATCH or more gets the file. */
enum ms_match {
    MS_NO_MATCH,
    MS_MATCH_GUESS, /* it gets a named file that no other source takes, to say what is wrong */
    MS_MATCH,
    /* Higher numbers rank the formats in which one run is written several times. Of those, a folder
     * gives only its highest. */
    MS_MATCH_SNAPSHOT = 10,
    MS_MATCH_DUMP = 20,
    MS_MATCH_RECORDING = 30,
};

#define MS_END_OF_FILE UINT64_MAX

/*
 * The topics of memscope's own questions. Any other topic makes a section of its own.
 */
#define MS_TOPIC_FAILURE "failure" /* Why did it fail? The latest finding comes first. */
#define MS_TOPIC_GROWTH "growth"   /* What is growing? */
#define MS_TOPIC_FIXES "fixes" /* What lowers the peak? Any finding with a saving is here too. */
/*
 * Each finding is its subject's share of a device's peak, and the shares add up. The integer detail
 * MS_OWNER_END_BYTES is what the subject holds at the time of the report.
 */
#define MS_TOPIC_OWNERS "owners"
#define MS_OWNER_END_BYTES "end_bytes"
#define MS_OWNER_UNTRACED "untraced" /* the subject for the bytes that lie in no traced block */
/* The same for the parts of a program and a pool's peak. Parts may nest. `compare` shows them. */
#define MS_TOPIC_PARTS "parts"

/*
 * A question that an analyzer answers: a section of the digest and of the page. Where the analyzer
 * cannot judge, it calls ms_notice() with its own name as the topic. That replaces the all-clear.
 */
typedef struct ms_question {
    const char *topic;
    const char *const *kinds;       /* the `findings` that answer it; ends in NULL */
    const char *all_clear;          /* what it means if there are none: "Nothing grows"; or NULL */
    const char *label;              /* for a topic of your own: up to 9 characters, in the digest */
    const char *text;               /* and the question, on the page */
    const char *const *minor_kinds; /* the largest is shown below an all-clear; may be NULL */
} ms_question;

typedef struct ms_plugin {
    uint32_t abi;
    uint32_t size;
    const char *name;
    const char *help;
    ms_role role;
    uint32_t flags;
    size_t state_size;           /* the host makes the state, zeroed, and fills in the options */
    const ms_option *options;    /* ends with a NULL name; may be NULL */
    const char *const *findings; /* the kinds it reports, for fail_on; ends in NULL; may be NULL */
    const char *probe;           /* a source's library to preload, beside the plugin; may be NULL */

    /* All callbacks are optional. One that cannot do its work calls ms_fail(). */

    /* Subscribe and open files here. The program has not started, unless the plugin joins late. */
    void (*open)(ms_instance *self, void *state);
    /* A source that needs no program publishes all of its events here. */
    void (*read)(ms_instance *self, void *state);
    /* A source turns its probe's messages into events here. */
    void (*receive)(ms_instance *self, void *state, const ms_message *message);
    /* Every process has ended: the last chance to report. Sources first, then by priority. */
    void (*finish)(ms_instance *self, void *state);
    /* Complete the output and free everything. Follows every open, also after ms_fail(). */
    void (*close)(ms_instance *self, void *state);

    /* A reader is a source that has the next three callbacks. This one returns an ms_match. */
    int (*recognize)(ms_instance *self, void *state, const ms_offered_file *file);
    /* Returns your own state for the file. All files are opened before any is played. `fd` and
     * `path` last until all have ended. After ms_fail() here, nothing is replayed. */
    void *(*open_file)(ms_instance *self, void *state, int fd, const char *path);
    /* Publishes the file's events up to and including the time `until`. Returns the time of the
     * next one, or MS_END_OF_FILE. This is how the host merges files by time. */
    uint64_t (*play)(ms_instance *self, void *file, uint64_t until);
    /* Follows every open_file that returned other than NULL. */
    void (*close_file)(ms_instance *self, void *file);

    /*
     * Reports the findings and notices of one process as they stand, or with NULL those of the
     * whole run. It may be called between any two events, so it must not affect later calls, nor
     * publish. The last call for a process follows its MS_PROCESS_END, and only that one is kept.
     */
    void (*report)(ms_instance *self, void *state, ms_process *process);
    /* The process has had its last report: free what you keep for it. */
    void (*forget)(ms_instance *self, void *state, ms_process *process);
    const ms_question *questions; /* ends with a NULL topic; may be NULL */
    /* An analyzer for ms_ask(). If the pipeline lacks it, it runs with no output of its own. */
    const char *needs;
    /*
     * A sink writes its files as they stand. Here ms_output_create() gives a file that replaces the
     * last one of its name, once this returns. While a job runs, this and `report` are called in a
     * forked copy of the collector, which has none of your threads, sockets and pipes, and whose
     * changes are lost. The last call is in the collector itself, just before `close`.
     */
    void (*refresh)(ms_instance *self, void *state);
} ms_plugin;

/* The structs that a plugin fills, as large as they were in the headers that it was built with. */
typedef struct ms_struct_sizes {
    uint32_t option, question, event, tensor, finding, chart, frame, process;
} ms_struct_sizes;

typedef struct ms_descriptor {
    ms_plugin plugin;
    ms_struct_sizes sizes;
} ms_descriptor;

#define MS_STRUCT_SIZES                                                                            \
    {                                                                                              \
        sizeof(ms_option), sizeof(ms_question), sizeof(ms_event), sizeof(ms_tensor),               \
            sizeof(ms_finding), sizeof(ms_chart), sizeof(ms_frame), sizeof(ms_process)             \
    }

/*
 * Defines the one symbol that a plugin exports:
 *
 *     MS_PLUGIN(.name = "largest", .help = "...", .role = MS_ANALYZER, .open = start);
 *
 * In C++, give the fields in their order above, and let no exception leave a callback.
 */
/* clang-format off */
#define MS_PLUGIN(...)                                                                             \
    MS_API const ms_descriptor memscope_plugin;                                                    \
    _Pragma("GCC diagnostic push")                                                                 \
    _Pragma("GCC diagnostic ignored \"-Wmissing-field-initializers\"")                             \
    __extension__ const ms_descriptor memscope_plugin =                                            \
        {{.abi = MS_ABI, .size = sizeof(ms_plugin), __VA_ARGS__}, MS_STRUCT_SIZES};                \
    _Pragma("GCC diagnostic pop")                                                                  \
    struct ms_plugin /* takes the semicolon */
/* clang-format on */

/* ---- The bus ---- */

#define MS_KIND(kind) (UINT64_C(1) << (kind))
#define MS_ALL_KINDS UINT64_MAX /* includes kinds that later releases add */
/* No source sends these, and no recording holds them. */
#define MS_HOST_KINDS                                                                              \
    (MS_KIND(MS_FINDING) | MS_KIND(MS_FLUSH) | MS_KIND(MS_RELABELED) | MS_KIND(MS_SEGMENT))

typedef void ms_handler(ms_instance *self, void *state, const ms_event *event);

/*
 * Calls `handler` for each kind in the mask, from the next event on: highest priority first, then
 * in the order of the description. Subscribing the same handler to a kind again changes nothing.
 */
MS_API void ms_subscribe(ms_instance *self, uint64_t kinds, ms_handler *handler);
/* Takes effect at once. */
MS_API void ms_unsubscribe(ms_instance *self, uint64_t kinds, ms_handler *handler);

/*
 * Sends an event. From a subscriber it is copied and queued behind the current event. The host
 * may change `*event`. A zero time means now, and the process is taken from the thread if NULL.
 */
MS_API void ms_publish(ms_instance *self, ms_event *event);

/*
 * A faster ms_publish() for a source with many events. They keep their order, but an allocation,
 * free or access may take effect only at the next ms_publish(), or when the callback returns.
 */
MS_API void ms_publish_soon(ms_instance *self, ms_event *event);

/* Copies a finding into the summary. Once it is final, it is published as MS_FINDING. */
MS_API void ms_report(ms_instance *self, const ms_finding *finding);

/*
 * Visits what the analyzer of that name finds in the process now, if it is in the pipeline. That
 * costs as much as its `report`. Copy what you keep.
 */
MS_API void ms_ask(ms_instance *self, const char *analyzer, const ms_process *process,
                   void (*visit)(const ms_finding *finding, void *context), void *context);

/* Adds labels to a block at once, replacing equal keys, and publishes MS_RELABELED. */
MS_API void ms_block_label(ms_instance *self, ms_block *block, const ms_label *labels);

/* Tells the user what was not seen or could not be judged. `process` may be NULL. */
MS_API void ms_notice(ms_instance *self, ms_process *process, const char *topic, const char *format,
                      ...) MS_PRINTF(4);

/* Prints the cause once and unsubscribes the plugin. The rest carry on; the status will be 125. */
MS_API void ms_fail(ms_instance *self, const char *format, ...) MS_PRINTF(2);

/*
 * A callback that takes more than a few seconds counts as hung unless it calls this now and
 * then. A terminal also shows `what` and, with a non-zero `total`, how far it has come.
 */
MS_API void ms_progress(ms_instance *self, const char *what, uint64_t done, uint64_t total);

/* ---- The state of the run ---- */

/* The first of all processes so far, ended ones too, unless they were folded. */
MS_API ms_process *ms_processes(ms_instance *self);

/* Before its `forget`: the process will not be folded, so it lasts until `close`. */
MS_API void ms_process_keep(const ms_process *process);

typedef enum ms_table_key {
    MS_PER_PROCESS,
    MS_PER_THREAD,
    MS_PER_POOL,
    MS_PER_SITE,
    MS_PER_BLOCK,
} ms_table_key;

/*
 * The host zeroes an entry before its index is used again. A block's entry is not zeroed: the host
 * only loads it into the cache ahead of an MS_ACCESS. Do not move the table before `close`.
 */
MS_API void ms_table_bind(ms_instance *self, ms_table *table, ms_table_key key, size_t entry_size);

/*
 * The innermost live block that holds the address and lies in a pool below `level`, or NULL.
 * A block, here and below, lasts only as ms_block says: copy what you keep.
 */
MS_API ms_block *ms_block_find(ms_instance *self, ms_process *process, uint64_t address,
                               uint32_t level);
#define MS_ANY_LEVEL UINT32_MAX

/* The live block of the allocator's family that holds the address, or NULL. */
MS_API ms_block *ms_block_in(ms_process *process, const ms_allocator *allocator, uint64_t address);

/* Visits the live blocks in no particular order. `visit` may label and report, not publish. */
MS_API void ms_pool_each_block(const ms_pool *pool, void (*visit)(ms_block *block, void *context),
                               void *context);

/* The same for all pools of a process, or with NULL of all processes, oldest block first. */
MS_API void ms_each_block_by_age(ms_instance *self, const ms_process *process,
                                 void (*visit)(ms_block *block, void *context), void *context);

typedef void ms_event_visitor(void *context, const ms_event *event);

/*
 * Describes the state of the run as events, in time order: running processes, live blocks with
 * their times and steps, pool and device sizes, and what is open on each thread. A sink can start a
 * file with them. `current` is the event being handled, whose effect is included. With NULL they
 * are as a plugin gets them that joins late: all at the present time, and with no past steps.
 */
MS_API void ms_restate(ms_instance *self, const ms_event *current, ms_event_visitor *visit,
                       void *context);

/* The slow half of ms_segment_pool(). */
MS_API ms_pool *ms_segment_pool_find(const ms_block *block);

/*
 * The pool that carves its blocks from this system block, or NULL if it is no segment. For the
 * opposite, the driver's block under a pool's block, call ms_block_find() with MS_LEVEL_POOL.
 */
static inline ms_pool *ms_segment_pool(const ms_block *block)
{
    return block->site->pool->segment_blocks ? ms_segment_pool_find(block) : NULL;
}

/* Whether it is the pool of a framework's tensors, on any device. */
MS_API bool ms_pool_holds_tensors(const ms_pool *pool);

/* The stream that the block was allocated on; 0 for the default one, or if it is unknown. */
MS_API uint64_t ms_block_stream(const ms_block *block);

/* What the traced pools of a process take from a device now, each byte once. */
MS_API uint64_t ms_device_footprint(const ms_process *process, ms_device device);
/* Of the device on the process's host; NULL if no process has used it. */
MS_API const ms_device_totals *ms_device_totals_of(const ms_process *process, ms_device device);

/*
 * The pool that best describes a device, or NULL: the one with the highest peak, and a pool
 * of tensors before the driver's blocks that it lies in. A NULL `process` stands for all. A zero
 * `device` stands for the accelerators, or if there are none, for the host.
 */
MS_API const ms_pool *ms_main_pool(ms_instance *self, const ms_process *process, ms_device device);

/* The slow half of ms_pool_is_approximate(). */
MS_API bool ms_pool_is_address_space(const ms_pool *pool);

/*
 * Whether its bytes should stay out of exact totals: it is sampled, or it holds the mappings beside
 * a sampled heap, which may be mere address space.
 */
static inline bool ms_pool_is_approximate(const ms_pool *pool)
{
    return pool->sampled || (pool->device == MS_CPU && ms_pool_is_address_space(pool));
}

/* Whether this is a live run, as opposed to a replay. */
MS_API bool ms_is_live(ms_instance *self);

/* The text of summary.json as it stands. It lasts until the next call. Complete in a close. */
MS_API const char *ms_summary(ms_instance *self);
/*
 * Its `report` alone, which stays small however large the run. Each of its `groups` is filled in
 * with its finding; they end after 1 MiB, and `group_count` says how many there were.
 */
MS_API const char *ms_summary_brief(ms_instance *self);

/* ---- Interning ---- */

MS_API const ms_name *ms_intern(ms_instance *self, const char *text);
/* The bytes need no terminator, and are repaired as by ms_utf8_copy(). */
MS_API const ms_name *ms_intern_bytes(ms_instance *self, const char *bytes, size_t length);
/* `labels` (or NULL) with `key` set to `value`. */
MS_API const ms_label *ms_label_with(ms_instance *self, const ms_label *labels, const ms_name *key,
                                     const ms_name *value);
/* The index of `frame` is ignored. */
MS_API const ms_frame *ms_frame_intern(ms_instance *self, const ms_frame *frame);
/* The stack in which `caller` (or NULL) has called the interned `frame`. */
MS_API const ms_stack *ms_stack_push(ms_instance *self, const ms_stack *caller,
                                     const ms_frame *frame);

/* What the frames of known frameworks show about a stack. Each is static text, or NULL. */
typedef struct ms_purpose {
    const char *use;   /* what the memory is for, as part of an owner: "kv_cache" */
    const char *stage; /* of the job: "evaluation" */
    const char *pass;  /* "forward", "backward" or "optimizer" */
} ms_purpose;

/* For each of the three, the innermost frame that has it decides. `stack` may be NULL. */
MS_API ms_purpose ms_stack_purpose(ms_instance *self, const ms_stack *stack);

/* Whether a source file is installed code, for MS_FRAME_LIBRARY. */
MS_API bool ms_is_installed_source(const char *path);

/* ---- For sinks ---- */

/*
 * Creates a file in the run's folder, private to the user. The caller closes the descriptor. If
 * the name is taken, a digit goes before its first dot. On an error: ms_fail(), and returns -1.
 * `path`, unless NULL, receives the full path, which the caller frees.
 */
MS_API int ms_output_create(ms_instance *self, const char *name, char **path);

/* ---- For sources ---- */

/* `family` may be NULL, for one of its own. The first call for a name sets its family and level. */
MS_API const ms_allocator *ms_allocator_get(ms_instance *self, const char *name, const char *family,
                                            uint32_t level);

/*
 * Adds a process and publishes its MS_PROCESS_BEGIN. Of `facts`, it takes host, command, pid,
 * parent_pid, rank, forked and begin_time. The host ends those that their source leaves running.
 */
MS_API ms_process *ms_process_begin(ms_instance *self, const ms_process *facts);
MS_API ms_thread *ms_thread_get(ms_instance *self, ms_process *process, uint32_t tid);

/* The name behind a key that a probe got from ms_probe_name(), or NULL. */
MS_API const ms_name *ms_name_of_key(ms_instance *self, uint64_t key);

/* The operands of `memscope replay`; in `read`, those that no reader took. Empty in a live run. */
MS_API ms_list ms_inputs(ms_instance *self);
/* At an MS_PROCESS_BEGIN in a replay: the position of the operand that the process comes from. */
MS_API size_t ms_input_position(ms_instance *self);

/* From `open`: copies a variable into the program's environment, to configure a probe. */
MS_API void ms_program_setenv(ms_instance *self, const char *name, const char *value);

/* The full path of the plugin's own file. */
MS_API const char *ms_plugin_path(ms_instance *self);

#endif
