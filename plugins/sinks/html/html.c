/* SPDX-License-Identifier: Apache-2.0 */
/* Writes report.html: the page's own files, around the report and the series as JSON. */
#include "series.h"

#include "../../common/sinks/spool.h"

#include <stdlib.h>

#define TEXT(text) ".ascii \"" text "\"\n"
#define FILE_OF_PAGE(name) ".incbin \"" PAGE name "\"\n"
#define EMBED(symbol, parts)                                                                       \
    __asm__(".pushsection .rodata\n" #symbol ":\n" parts ".byte 0\n.popsection");                  \
    extern const char symbol[] /* NOLINT(bugprone-macro-parentheses) */                            \
        __attribute__((visibility("hidden")))

/* clang-format off */
EMBED(page_start,
      FILE_OF_PAGE("head.html")
      TEXT("<style>") FILE_OF_PAGE("style.css") TEXT("</style>")
      FILE_OF_PAGE("body.html"));
EMBED(page_end,
      TEXT("<script>")
      FILE_OF_PAGE("common.js")
      FILE_OF_PAGE("answers.js")
      FILE_OF_PAGE("chart.js")
      FILE_OF_PAGE("charts.js")
      FILE_OF_PAGE("findings.js")
      FILE_OF_PAGE("flame.js")
      FILE_OF_PAGE("tables.js")
      FILE_OF_PAGE("main.js")
      TEXT("</script>"));
/* clang-format on */

/* With no `<` in it, no text of the program can end the element. */
static char *put_data(buffer *out, char *at, const char *id, const char *json)
{
    at = put_text(put_text(put_text(at, "<script type=\"application/json\" id=\""), id), "\">");
    for (const char *bracket; (bracket = strchr(json, '<')); json = bracket + 1)
        at = put_text(buffer_bytes(out, at, json, (size_t)(bracket - json)), "\\u003c");
    return put_text(buffer_text(out, at, json), "</script>\n");
}

static void write_page(ms_instance *self, struct series *series, buffer *out)
{
    char *points = series_json(series);
    char *at = buffer_text(out, buffer_begin(out), page_start);
    at = put_data(out, at, "report-data", ms_summary_brief(self));
    at = put_data(out, at, "series-data", points);
    buffer_end(out, buffer_text(out, at, page_end));
    free(points);
}

static void refresh_html(ms_instance *self, void *state)
{
    spool page;
    if (spool_open(&page, self, "report.html"))
        write_page(self, state, &page.text);
    spool_close(&page);
}

static void close_html(ms_instance *self, void *state)
{
    (void)self;
    series_free(state);
}

MS_PLUGIN(.name = "html", .help = "the answers and their charts in one offline page, report.html",
          .role = MS_SINK,
          .flags = MS_PLUGIN_SEES_HIDDEN | MS_PLUGIN_MAKES_PAGE | MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct series), .open = series_open, .close = close_html,
          .forget = series_forget, .refresh = refresh_html);
