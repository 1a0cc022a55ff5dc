/* SPDX-License-Identifier: Apache-2.0 */
/* Writes report.html: the page's own files, around the report and the history as JSON. */
#include "data.h"

#include "../../common/sinks/spool.h"

#include <stdlib.h>

#define PAGE_BYTES (4608 << 10) /* it leaves some room below 5 MiB for escapes */
#define LEAST_HISTORY_BYTES (512 << 10)

#define TEXT(text) ".ascii \"" text "\"\n"
#define FILE_AT(path) ".incbin \"" FOLDER path "\"\n"
#define MODULE(name)                                                                               \
    TEXT("<script type=text/plain data-module=" name ">") FILE_AT("page/" name) TEXT("</script>")
#define EMBED(symbol, parts)                                                                       \
    __asm__(".pushsection .rodata\n" #symbol ":\n" parts ".byte 0\n.popsection");                  \
    extern const char symbol[] /* NOLINT(bugprone-macro-parentheses) */                            \
        __attribute__((visibility("hidden")))

/* clang-format off */
EMBED(page_start,
      FILE_AT("page/head.html")
      TEXT("<style>") FILE_AT("uplot/uPlot.min.css") FILE_AT("page/style.css") TEXT("</style>")
      FILE_AT("page/body.html"));
EMBED(page_end,
      TEXT("<script>/*") FILE_AT("uplot/LICENSE") TEXT("*/")
      FILE_AT("uplot/uPlot.iife.min.js") TEXT("</script>")
      MODULE("answers.js")
      MODULE("blocks.js")
      MODULE("chart.js")
      MODULE("charts.js")
      MODULE("controls.js")
      MODULE("data.js")
      MODULE("dom.js")
      MODULE("findings.js")
      MODULE("flame.js")
      MODULE("layers.js")
      MODULE("main.js")
      MODULE("marks.js")
      MODULE("match.js")
      MODULE("moment.js")
      MODULE("owners.js")
      MODULE("parts.js")
      MODULE("plot.js")
      MODULE("ranks.js")
      MODULE("search.js")
      MODULE("segments.js")
      MODULE("state.js")
      MODULE("text.js")
      MODULE("topics.js")
      MODULE("view.js")
      TEXT("<script>") FILE_AT("page/loader.js") TEXT("</script>")
      TEXT("<script type=module>import 'page/main.js'</script>"));
/* clang-format on */

/* With no `</` and no `<!` in it, no text of the program can end the element. */
static char *put_data(buffer *out, char *at, const char *id, const char *json)
{
    at = put_text(put_text(put_text(at, "<script type=\"application/json\" id=\""), id), "\">");
    for (const char *bracket; (bracket = strchr(json, '<')); json = bracket + 1) {
        at = buffer_bytes(out, at, json, (size_t)(bracket - json));
        at = put_text(at, bracket[1] == '/' || bracket[1] == '!' ? "\\u003c" : "<");
    }
    return put_text(buffer_text(out, at, json), "</script>\n");
}

static void write_page(ms_instance *self, struct history *history, buffer *out)
{
    const char *report = ms_summary_brief(self);
    char *at = buffer_text(out, buffer_begin(out), page_start);
    at = put_data(out, at, "report-data", report);
    size_t room = excess(PAGE_BYTES, buffer_offset(out, at) + strlen(page_end));
    char *json = history_json(self, history, report, most(room, LEAST_HISTORY_BYTES));
    at = put_data(out, at, "history-data", json);
    buffer_end(out, buffer_text(out, at, page_end));
    free(json);
}

static void open_html(ms_instance *self, void *state)
{
    history_subscribe(self, state);
}

static void forget_html(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    if (process->folded)
        history_forget(state, process);
}

/* It ends the history. While the job runs, the host calls it in a copy of the collector. */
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
    history_free(state);
}

MS_PLUGIN(.name = "html", .help = "the answers and their charts in one offline page, report.html",
          .role = MS_SINK,
          .flags = MS_PLUGIN_SEES_HIDDEN | MS_PLUGIN_MAKES_PAGE | MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct history), .open = open_html, .close = close_html,
          .forget = forget_html, .refresh = refresh_html);
