/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/arguments.h"

#include "config/names.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char ms_usage[] =
    "Usage: memscope [-j N] [OPTION...] -- PROGRAM [ARG...]  profile its memory\n"
    "       memscope replay [--at MOMENT] [-j N] [OPTION...] FILE...  analyze runs\n"
    "       memscope compare [-o DIR] BASE OTHER      show how two runs differ\n"
    "       memscope whatif [--alloc-conf TEXT] FILE  try allocator settings\n"
    "       memscope fit --capacity SIZE [--predict N] N=FILE...  the largest batch\n"
    "       memscope status [--watch] [RUN]           the digest of a running job\n"
    "       memscope control RUN start|stop           open or close its window\n"
    "       memscope check [OPTION...]                validate and print a pipeline\n"
    "       memscope plugins [NAME]                   list plugins, or one's options\n"
    "       memscope doctor [-o DIR] [PYTHON]         check this machine and its NPU\n"
    "  -c, --config PIPELINE   a YAML or INI file, or default, heap, full, ci\n"
    "  -o, --output DIR        where the run's folder goes (memscope-out)\n"
    "  --set PLUGIN.OPTION=V   set a plugin's option    --plugin-dir DIR  own plugins\n"
    "  --fail-on KINDS         exit with 23 on such findings: leak,oom,peak=8GiB\n"
    "  --call-stack STACKS     c[:DEPTH], python[:DEPTH], or none (c:64,python:256)\n"
    "  --events EVENTS         alloc, free, launch (the default); access, traceback\n"
    "  --level LEVELS          op, kernel: which launches and accesses (op)\n"
    "  --device DEVICES        npu[:N], cuda[:N], cpu   --steps STEPS  such as 2,5-8\n"
    "  --collect-mode deferred  wait for start()    --command-line full  mask nothing\n"
    "  --analysis NAMES        leaks, decompose, inefficient, oom[:K], or none\n"
    "  --format NAMES          also write csv, db, or any other sink's file\n"
    "  --watch START,END       checksum tensors: [START[:OUTPUT]],END[,full-content]\n"
    "  -q, --quiet   -v, --verbose   --log-level LEVEL   -h, --help   -V, --version\n"
    "Status: the program's own if it failed, else 125 if memscope did, else 23 or 0.\n";

static const char *const commands[] = {"replay", "compare", "whatif", "fit",  "status", "control",
                                       "check",  "plugins", "doctor", "help", NULL};

enum { OPERAND = 1, LONG_ONLY = 256 };

/* getopt_long() finds an abbreviation ambiguous only between different values. */
#define FLAG(flag, variant) (LONG_ONLY + (flag) + MS_FLAG_COUNT * (variant))

static const struct option long_options[] = {
    {"config", required_argument, NULL, FLAG(MS_FLAG_CONFIG, 0)},
    {"plugin-dir", required_argument, NULL, FLAG(MS_FLAG_PLUGIN_DIR, 0)},
    {"quiet", no_argument, NULL, FLAG(MS_FLAG_QUIET, 0)},
    {"verbose", no_argument, NULL, FLAG(MS_FLAG_VERBOSE, 0)},
    {"debug", no_argument, NULL, FLAG(MS_FLAG_VERBOSE, 0)},
    {"log-level", required_argument, NULL, FLAG(MS_FLAG_LOG_LEVEL, 0)},
    {"output", required_argument, NULL, FLAG(MS_FLAG_OUTPUT, 0)},
    {"output-path", required_argument, NULL, FLAG(MS_FLAG_OUTPUT, 0)},
    {"analysis", required_argument, NULL, FLAG(MS_FLAG_ANALYSIS, 0)},
    {"format", required_argument, NULL, FLAG(MS_FLAG_FORMAT, 0)},
    {"data-format", required_argument, NULL, FLAG(MS_FLAG_FORMAT, 0)},
    {"watch", required_argument, NULL, FLAG(MS_FLAG_WATCH, 0)},
    {"call-stack", required_argument, NULL, FLAG(MS_FLAG_CAPTURE, 0)},
    {"events", required_argument, NULL, FLAG(MS_FLAG_CAPTURE, 1)},
    {"level", required_argument, NULL, FLAG(MS_FLAG_CAPTURE, 2)},
    {"device", required_argument, NULL, FLAG(MS_FLAG_CAPTURE, 3)},
    {"steps", required_argument, NULL, FLAG(MS_FLAG_CAPTURE, 4)},
    {"collect-mode", required_argument, NULL, FLAG(MS_FLAG_CAPTURE, 5)},
    {"command-line", required_argument, NULL, FLAG(MS_FLAG_CAPTURE, 6)},
    {"alloc-conf", required_argument, NULL, FLAG(MS_FLAG_ALLOC_CONF, 0)},
    {"capacity", required_argument, NULL, FLAG(MS_FLAG_CAPACITY, 0)},
    {"predict", required_argument, NULL, FLAG(MS_FLAG_PREDICT, 0)},
    {"at", required_argument, NULL, FLAG(MS_FLAG_AT, 0)},
    {"set", required_argument, NULL, FLAG(MS_FLAG_SET, 0)},
    {"fail-on", required_argument, NULL, FLAG(MS_FLAG_FAIL_ON, 0)},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static char *spelling(struct ms_arguments *arguments, const struct option *option)
{
    return ms_arena_keep(&arguments->arena, ms_format("--%s", option->name));
}

static ms_refusal refuse_option(struct ms_arguments *arguments, const char *word)
{
    if (optopt >= LONG_ONLY || optopt == 'h' || optopt == 'V')
        return ms_format("%.80s: this option takes no value", word);
    if (optopt)
        return ms_format("unknown option '-%c'; see memscope --help", optopt);
    const char *names[MS_COUNT(long_options)] = {0};
    for (size_t i = 0; long_options[i].name; i++)
        names[i] = spelling(arguments, &long_options[i]);
    struct ms_node place = {0};
    const struct ms_node *name = ms_node_text(&arguments->arena, &place, word, strcspn(word, "="));
    if (ms_nearest_name(names, name->text))
        return ms_refuse_unknown(name, "option", names);
    return ms_format("unknown option '%.80s'; see memscope --help", name->text);
}

static void add_flag(struct ms_arguments *arguments, int code, int position)
{
    enum ms_flag flag = code == 'c'   ? MS_FLAG_CONFIG
                        : code == 'o' ? MS_FLAG_OUTPUT
                        : code == 'j' ? MS_FLAG_JOBS
                        : code == 'q' ? MS_FLAG_QUIET
                        : code == 'v' ? MS_FLAG_VERBOSE
                                      : (enum ms_flag)((code - LONG_ONLY) % MS_FLAG_COUNT);
    const char *name = code < LONG_ONLY ? ms_arena_keep(&arguments->arena, ms_format("-%c", code))
                                        : spelling(arguments, &long_options[position]);
    struct ms_node *value = ms_node_new(&arguments->arena, MS_NODE_TEXT, name, 0);
    value->text = optarg ? optarg : "";
    ms_node_append(&arguments->arena, arguments->flags[flag], value);
}

static bool is_program(const char *word)
{
    const char *path = getenv("PATH");
    bool found = strchr(word, '/') || !path;
    for (size_t length = 0; !found && *path; path += length + (path[length] == ':')) {
        length = strcspn(path, ":");
        char *file = ms_format("%.*s%s%s", (int)length, path, length ? "/" : "", word);
        found = access(file, X_OK) == 0;
        free(file);
    }
    return found;
}

/* The first word before `--` is a command, or else starts the program. */
static ms_refusal take_command(struct ms_arguments *arguments, const char *word)
{
    for (int i = 0; commands[i]; i++)
        if (strcmp(commands[i], word) == 0)
            arguments->command = (enum ms_command)i;
    if (arguments->command != MS_RUN || is_program(word))
        return NULL;
    struct ms_node name = ms_node_of_flag(NULL, word);
    if (ms_nearest_name(commands, word))
        return ms_refuse_unknown(&name, "command", commands);
    return ms_format("'%.80s' is neither a command nor a program; see memscope --help", word);
}

static ms_refusal check_operands(const struct ms_arguments *arguments)
{
    size_t count = arguments->operands.count;
    enum ms_command command = arguments->command;
    if (command == MS_RUN && !count)
        return ms_format("no program to run; try 'memscope -- PROGRAM', or see memscope --help");
    if (command == MS_REPLAY && !count)
        return ms_format("replay needs a recording, a dump or a folder of runs");
    if (command == MS_WHATIF && !count)
        return ms_format("whatif needs a recording, a snapshot or a folder of them");
    if (command == MS_FIT && (count < 2 || count > 3))
        return ms_format("fit needs two or three runs: memscope fit --capacity 64GiB 2=RUN 3=RUN");
    if (command == MS_COMPARE && count != 2)
        return ms_format("compare needs two runs: memscope compare BASE OTHER");
    if (command == MS_CHECK && count)
        return ms_format("check takes its pipeline from -c: memscope check -c %.200s",
                         arguments->operands.items[0]);
    if (command == MS_STATUS && count > 1)
        return ms_format("status takes one run at most");
    if (command == MS_CONTROL && (count < 1 || count > 2))
        return ms_format("control needs a run and an action: memscope control RUN start|stop");
    if (command == MS_PLUGINS && count > 1)
        return ms_format("plugins takes one name at most");
    if (command == MS_DOCTOR && count > 1)
        return ms_format("doctor takes one Python at most");
    return NULL;
}

/* The commands that read no description take only a few flags. */
static bool takes_flag(enum ms_command command, enum ms_flag flag)
{
    bool general = flag == MS_FLAG_PLUGIN_DIR || flag == MS_FLAG_QUIET || flag == MS_FLAG_VERBOSE ||
                   flag == MS_FLAG_LOG_LEVEL;
    switch (command) {
    case MS_COMPARE:
        return general || flag == MS_FLAG_OUTPUT;
    case MS_PLUGINS:
        return general;
    case MS_STATUS:
        return flag == MS_FLAG_WATCH;
    case MS_CONTROL:
        return flag == MS_FLAG_CAPTURE;
    case MS_DOCTOR:
        return flag == MS_FLAG_OUTPUT;
    default:
        return true;
    }
}

static ms_refusal check_flags(const struct ms_arguments *arguments)
{
    enum ms_command command = arguments->command;
    for (enum ms_flag flag = 0; flag < MS_FLAG_COUNT; flag++) {
        const struct ms_node *value = ms_arguments_last(arguments, flag);
        if (!value)
            continue;
        if (!takes_flag(command, flag))
            return ms_format("%s does not take %s", commands[command], value->origin);
        if (flag == MS_FLAG_AT && command != MS_REPLAY)
            return ms_format("only replay takes %s", value->origin);
        if (flag == MS_FLAG_JOBS && command != MS_REPLAY && command != MS_RUN)
            return ms_format("only a run and replay take %s", value->origin);
        if (flag == MS_FLAG_PREDICT && command != MS_FIT)
            return ms_format("only fit takes %s", value->origin);
        if ((flag == MS_FLAG_ALLOC_CONF || flag == MS_FLAG_CAPACITY) && !ms_is_question(command))
            return ms_format("only whatif and fit take %s", value->origin);
    }
    if (arguments->flags[MS_FLAG_CONFIG]->count > 1)
        return ms_format("-c is given twice; a run has one description");
    return NULL;
}

/* After `status`, --watch takes no value. */
static int next_option(const struct ms_arguments *arguments, int argc, char **argv, int *position)
{
    struct option options[MS_COUNT(long_options)];
    for (size_t i = 0; i < MS_COUNT(options); i++) {
        options[i] = long_options[i];
        if (arguments->command == MS_STATUS && options[i].val == FLAG(MS_FLAG_WATCH, 0))
            options[i].has_arg = no_argument;
    }
    return getopt_long(argc, argv, "-:c:j:o:qvhV", options, position);
}

ms_refusal ms_arguments_parse(struct ms_arguments *arguments, int argc, char **argv)
{
    *arguments = (struct ms_arguments){.command = MS_RUN};
    for (int flag = 0; flag < MS_FLAG_COUNT; flag++)
        arguments->flags[flag] = ms_node_new(&arguments->arena, MS_NODE_LIST, NULL, 0);
    const char **operands =
        ms_arena_keep(&arguments->arena, ms_alloc((size_t)argc + 1, sizeof *operands));
    size_t count = 0;
    int position = 0;
    for (int code; (code = next_option(arguments, argc, argv, &position)) != -1;) {
        if (code == '?')
            return refuse_option(arguments, argv[optind - 1]);
        if (code == ':')
            return ms_format("%s needs a value", argv[optind - 1]);
        if (code == 'h' || code == 'V') {
            arguments->command = code == 'h' ? MS_HELP : MS_VERSION;
            return NULL;
        }
        if (code != OPERAND) {
            add_flag(arguments, code, position);
        } else if (arguments->command != MS_RUN) {
            operands[count++] = optarg;
        } else {
            ms_refusal refusal = take_command(arguments, optarg);
            if (refusal)
                return refusal;
            if (arguments->command == MS_RUN) {
                operands[count++] = optarg;
                break;
            }
        }
    }
    while (optind < argc)
        operands[count++] = argv[optind++];
    arguments->operands = (ms_list){operands, count};
    return check_operands(arguments) ?: check_flags(arguments);
}

const struct ms_node *ms_arguments_last(const struct ms_arguments *arguments, enum ms_flag flag)
{
    const struct ms_node *values = arguments->flags[flag];
    return values->count ? values->items[values->count - 1] : NULL;
}
