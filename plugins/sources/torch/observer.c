/* SPDX-License-Identifier: Apache-2.0 */
#include "observer.h"

#include <string.h>

/* An at::RecordFunction, as words. */
typedef const void *const *record;

/* at::RecordFunctionCallback. It goes by value, which for its size means through memory. */
struct callback {
    void (*start)(void);
    void (*end)(record call, void *context);
    double sampling;
    bool scopes[10]; /* the first is operators */
    bool needs_inputs;
    bool needs_outputs;
    bool needs_ids;
};

enum { RECORD_WORDS = 48, TEST_CALL_ARGUMENTS = 4, MAX_STACK_DISTANCE = 1 << 16 };

/* Where a record keeps its fields, in words; 0 until found. */
static struct {
    uint32_t schema;
    uint32_t arguments;
    uint32_t results;
} field;

/* The call of torch.add() that shows those places. */
static struct {
    const void *argument;
    const void *result;
    uint64_t callback;
} test_call;

static THREAD_LOCAL bool in_test_call;
static THREAD_LOCAL record open_call;

static uint64_t add_callback(struct callback callback)
{
    return TORCH_FUNCTION(add_callback,
                          "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")(callback);
}

static void remove_callback(uint64_t handle)
{
    TORCH_FUNCTION(remove_callback, "_ZN2at14removeCallbackEm")(handle);
}

static bool in_parallel_region(void)
{
    return TORCH_FUNCTION(in_parallel_region, "_ZN2at18in_parallel_regionEv")();
}

/* The field is a variant of a string and a schema, and a schema starts with its two names. */
static const char *const *schema_names(record call, uint32_t at)
{
    return *(const uint8_t *)&call[at + torch_layout.string] == 1 ? call[at] : NULL;
}

static bool is_aligned(const void *value)
{
    return (uintptr_t)value % _Alignof(struct torch_value) == 0;
}

/* The arguments lie on the stack, and their field follows the schema and a sequence number. */
static void find_arguments(record call)
{
    uint32_t gap = torch_layout.string + 2;
    for (uint32_t at = gap; at < RECORD_WORDS; at++) {
        const struct torch_value *first = call[at];
        if ((uintptr_t)call[at + 1] != TEST_CALL_ARGUMENTS || !is_aligned(first) ||
            (uintptr_t)first - (uintptr_t)&gap > MAX_STACK_DISTANCE ||
            first->payload != test_call.argument)
            continue;
        const char *const *names = schema_names(call, at - gap);
        if (names && !strcmp(names[0], "aten::add") && !strcmp(names[torch_layout.string], "out")) {
            field.schema = at - gap;
            field.arguments = at;
            open_call = call;
            return;
        }
    }
}

/* The results are the first vector after the arguments, and it is full with one item. */
static void find_results(record call)
{
    for (uint32_t at = field.arguments + 2; at < RECORD_WORDS && !field.results; at++) {
        const struct torch_value *first = call[at];
        if ((uintptr_t)call[at + 1] - (uintptr_t)first == sizeof(*first) &&
            call[at + 2] == call[at + 1] && is_aligned(first) && first->payload == test_call.result)
            field.results = at;
    }
}

/* Workers of a parallel loop run pieces of an operator that is open on another thread. */
__attribute__((used)) static void on_start(record call)
{
    if (open_call)
        return;
    if (in_test_call) {
        find_arguments(call);
        return;
    }
    const char *const *names = field.results ? schema_names(call, field.schema) : NULL;
    if (!names || in_parallel_region())
        return;
    struct torch_schema *schema = torch_schema_get(names[0], names[torch_layout.string]);
    struct torch_values arguments = {call[field.arguments], (size_t)call[field.arguments + 1]};
    if (schema && !schema->composite && torch_operator_begin(schema, arguments))
        open_call = call;
}

static void on_end(record call, void *context)
{
    (void)context;
    if (call != open_call)
        return;
    if (in_test_call) {
        find_results(call);
    } else {
        const struct torch_value *first = call[field.results];
        const struct torch_value *end = call[field.results + 1];
        torch_operator_end((struct torch_values){first, (size_t)(end - first)});
    }
    open_call = NULL;
}

/* The start callback returns an empty std::unique_ptr, through a pointer that C cannot name. */
#if defined(__aarch64__)
__attribute__((visibility("hidden"))) void start_returning_null(void);
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl start_returning_null\n"
        ".hidden start_returning_null\n"
        ".type start_returning_null, %function\n"
        "start_returning_null:\n"
        "hint 34\n" /* bti c */
        "str xzr, [x8]\n"
        "b on_start\n"
        ".popsection");
#else
static void **start_returning_null(void **result, record call)
{
    *result = NULL;
    on_start(call);
    return result;
}
#endif

void ms_torch_measure(const struct torch_layout *layout, const void *a, const void *b)
{
    torch_layout = *layout;
    test_call.argument = a;
    test_call.result = b;
    in_test_call = true;
    test_call.callback = add_callback((struct callback){
        .start = (void (*)(void))start_returning_null,
        .end = on_end,
        .sampling = 1.0,
        .scopes = {true},
        .needs_inputs = true,
        .needs_outputs = true,
    });
}

bool ms_torch_observe(void)
{
    in_test_call = false;
    if (!field.results)
        remove_callback(test_call.callback);
    return field.results;
}

void ms_torch_report_late_observer(void)
{
    if (ms_probe_may_want() & MS_WANT_OP_ACCESS)
        ms_probe_emit(&(ms_probe_event){.kind = MS_SYSTEM, .name = ASCEND_KEY(MS_ACCESSES_ON)});
}
