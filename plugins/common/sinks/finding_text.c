/* SPDX-License-Identifier: Apache-2.0 */
#include "finding_text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const char *severity_text(ms_severity severity)
{
    return severity == MS_PROBLEM ? "problem" : severity == MS_ADVICE ? "advice" : "info";
}

static char *detail_value(buffer *out, char *at, const ms_detail *detail)
{
    if (detail->type == MS_DETAIL_INTEGER)
        return put_signed(at, detail->integer);
    if (detail->type == MS_DETAIL_REAL && isfinite(detail->real))
        return at + snprintf(at, BUFFER_SLACK / 2, "%.15g", detail->real);
    if (detail->type == MS_DETAIL_TEXT && detail->text)
        return buffer_json_string(out, at, detail->text);
    if (detail->type == MS_DETAIL_JSON && detail->text)
        return buffer_text(out, at, detail->text);
    return put_text(at, "null");
}

char *buffer_details(buffer *out, char *at, const ms_finding *finding)
{
    *at++ = '{';
    for (size_t i = 0; i < finding->detail_count; i++) {
        if (i)
            *at++ = ',';
        at = put_text(buffer_json_string(out, at, finding->details[i].key), ":");
        at = detail_value(out, at, &finding->details[i]);
    }
    return put_text(at, "}");
}

char *buffer_stack_lines(buffer *out, char *at, const ms_stack *stack)
{
    for (; stack; stack = stack->caller) {
        char *frame = ms_frame_text(stack->frame);
        at = buffer_text(out, at, frame);
        free(frame);
        if (stack->caller)
            *at++ = '\n';
    }
    return at;
}
