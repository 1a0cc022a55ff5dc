/* SPDX-License-Identifier: Apache-2.0 */
/* A pipeline as YAML, with every default written out. */
#include "config/capture.h"
#include "config/loader.h"
#include "config/options.h"
#include "config/pipeline.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

static bool can_be_plain(const char *text)
{
    static const char *const reserved[] = {"null", "true", "false", "yes", "no", "on", "off", NULL};
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_-./@", *at))
            return false;
    return (isalpha((unsigned char)*text) || *text == '/') && ms_name_position(reserved, text) < 0;
}

static void print_text(const char *text, FILE *out)
{
    if (can_be_plain(text)) {
        fputs(text, out);
        return;
    }
    yaml_emitter_t emitter;
    yaml_document_t document;
    char *valid = ms_utf8_copy(text, strlen(text));
    size_t room = strlen(valid) * 4 + 16;
    unsigned char *quoted = ms_alloc(room, 1);
    size_t length;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output_string(&emitter, quoted, room, &length);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    yaml_document_initialize(&document, NULL, NULL, NULL, true, true);
    yaml_document_add_scalar(&document, NULL, (yaml_char_t *)valid, -1,
                             YAML_DOUBLE_QUOTED_SCALAR_STYLE);
    yaml_emitter_dump(&emitter, &document);
    yaml_emitter_delete(&emitter);
    /* Escaped, as reading may take a no-break space for an ordinary one. */
    for (char *space = (char *)quoted; (space = strstr(space, "\xc2\xa0"));)
        space[0] = '\\', space[1] = '_';
    fwrite(quoted, 1, strcspn((char *)quoted, "\n"), out);
    free(quoted);
    free(valid);
}

static void print_bytes(uint64_t bytes, FILE *out)
{
    static const char *const units[] = {"", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    for (; bytes && bytes % 1024 == 0; bytes /= 1024)
        unit++;
    fprintf(out, "%" PRIu64 "%s", bytes, units[unit]);
}

static void print_real(double value, FILE *out)
{
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    if (strtod(text, NULL) != value)
        snprintf(text, sizeof text, "%.17g", value);
    fputs(text, out);
}

static void print_items(ms_list list, FILE *out)
{
    for (size_t i = 0; i < list.count; i++) {
        fputs(i ? ", " : "", out);
        print_text(list.items[i], out);
    }
}

static void print_value(const ms_option *option, const void *field, FILE *out)
{
    switch (option->type) {
    case MS_OPTION_BOOL:
        fputs(*(const bool *)field ? "true" : "false", out);
        break;
    case MS_OPTION_INTEGER:
        fprintf(out, "%" PRId64, *(const int64_t *)field);
        break;
    case MS_OPTION_BYTES:
        print_bytes(*(const uint64_t *)field, out);
        break;
    case MS_OPTION_REAL:
        print_real(*(const double *)field, out);
        break;
    case MS_OPTION_TEXT:
        if (*(const char *const *)field)
            print_text(*(const char *const *)field, out);
        else
            fputs("null", out);
        break;
    case MS_OPTION_CHOICE:
        print_text(option->choices[*(const int *)field], out);
        break;
    case MS_OPTION_LIST:
        fputc('[', out);
        print_items(*(const ms_list *)field, out);
        fputc(']', out);
        break;
    }
}

/* Such a zero may lie outside the option's bounds, and would not read back. */
static bool is_unset(const ms_option *option, const void *field)
{
    return option->type == MS_OPTION_INTEGER && !option->initial && !*(const int64_t *)field;
}

static void print_name(const struct ms_pipeline *pipeline, const struct ms_stage *stage, FILE *out)
{
    const char *name = stage->plugin->name;
    const char *folder = pipeline->search_path.items[pipeline->search_path.count - 1];
    char *built_in = ms_format("%s/%s.so", folder, name);
    char *text = ms_format("%s%s", strcmp(built_in, stage->path) == 0 ? name : stage->path,
                           stage->name + strlen(name));
    print_text(text, out);
    free(text);
    free(built_in);
}

void ms_stage_print(const struct ms_pipeline *pipeline, const struct ms_stage *stage, FILE *out)
{
    fputs("\n  - ", out);
    print_name(pipeline, stage, out);
    const char *colon = ":";
    for (const ms_option *option = stage->plugin->options; option && option->name; option++) {
        const void *field = (const char *)stage->state + option->offset;
        if (is_unset(option, field))
            continue;
        fprintf(out, "%s\n      %s: ", colon, option->name);
        print_value(option, field, out);
        colon = "";
    }
    if (stage->plugin->role != MS_SOURCE)
        fprintf(out, "%s\n      %s: %d", colon, ms_priority_option.name, stage->priority);
}

static void print_bits(const char *key, const char *const *names, uint32_t bits, FILE *out)
{
    fprintf(out, "\n  %s: [", key);
    for (; bits; bits &= bits - 1)
        fprintf(out, "%s%s", names[__builtin_ctz(bits)], bits & (bits - 1) ? ", " : "");
    fputc(']', out);
}

static void print_window(const struct ms_settings *settings, FILE *out)
{
    fprintf(out, "\n  device: %s", settings->device_count ? "" : "all");
    for (uint32_t i = 0; i < settings->device_count; i++) {
        ms_device device = settings->devices[i];
        fprintf(out, "%s%s", i ? "," : "", ms_device_type_name(MS_DEVICE_TYPE(device)));
        if (MS_DEVICE_NUMBER(device) != MS_ANY_NUMBER)
            fprintf(out, ":%u", MS_DEVICE_NUMBER(device));
    }
    fprintf(out, "\n  steps: %s", settings->step_count ? "" : "all");
    for (uint32_t i = 0; i < settings->step_count; i++) {
        struct ms_step_range range = settings->steps[i];
        fprintf(out, "%s%u", i ? ", " : "", range.first);
        if (range.last != range.first)
            fprintf(out, range.last == UINT32_MAX ? "-" : "-%u", range.last);
    }
    fprintf(out, "\n  collect_mode: %s", settings->stopped ? "deferred" : "immediate");
    if (settings->full_command_line)
        fputs("\n  command_line: full", out);
}

static void print_capture(const struct ms_settings *settings, FILE *out)
{
    fputs("\ncapture:\n  call_stack: ", out);
    if (settings->native_depth)
        fprintf(out, "c:%u%s", settings->native_depth, settings->python_depth ? "," : "");
    if (settings->python_depth)
        fprintf(out, "python:%u", settings->python_depth);
    if (!settings->native_depth && !settings->python_depth)
        fputs("none", out);
    /* Writing these two defaults means more than leaving them out, so they stay comments. */
    bool chosen = settings->events_given || settings->events != ms_settings_default().events;
    print_bits(chosen ? "events" : "# events", ms_event_names, settings->events, out);
    print_bits(settings->level_given ? "level" : "# level", ms_level_names, settings->levels, out);
    print_window(settings, out);
}

void ms_pipeline_print(const struct ms_pipeline *pipeline, FILE *out)
{
    fputs("output: ", out);
    print_text(pipeline->output, out);
    fputs("\nfail_on: [", out);
    print_items(pipeline->fail_on, out);
    if (pipeline->peak_budget) {
        fputs(pipeline->fail_on.count ? ", peak=" : "peak=", out);
        print_bytes(pipeline->peak_budget, out);
    }
    fputc(']', out);
    print_capture(&pipeline->settings, out);
    size_t at = 0;
    for (ms_role role = MS_SOURCE; role <= MS_SINK; role++) {
        size_t first = at;
        fprintf(out, "\n%ss:", ms_role_name(role));
        for (; at < pipeline->stage_count && pipeline->stages[at]->plugin->role == role; at++)
            ms_stage_print(pipeline, pipeline->stages[at], out);
        fputs(at == first ? " []" : "", out);
    }
    fputc('\n', out);
}
