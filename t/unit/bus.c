/* SPDX-License-Identifier: Apache-2.0 */
/* The bus, through the calls that plugins use. */
#include "pipeline.h"
#include "unit.h"

#include <stdio.h>
#include <string.h>

static const ms_plugin analyzer = {.role = MS_ANALYZER};
static const ms_plugin sink = {.role = MS_SINK};

static struct bench bench;
static char heard[256];
static ms_instance *victim;

static void start(void)
{
    bench_open(&bench);
    heard[0] = '\0';
}

static void expect(const char *text)
{
    CU_ASSERT_STRING_EQUAL(heard, text);
    ms_run_finish(bench.host);
}

/* The state is the subscriber's name. */
static void note(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    size_t length = strlen(heard);
    snprintf(heard + length, sizeof heard - length, "%s%s ", (char *)state,
             event->text ? event->text : "");
}

static ms_instance *listen(const ms_plugin *plugin, int priority, char *name, ms_handler *handler)
{
    ms_instance *self = bench_add(&bench, plugin, priority, name);
    ms_subscribe(self, MS_KIND(MS_MARK), handler);
    return self;
}

static void calls_by_priority_then_in_order(void)
{
    start();
    ms_instance *first = bench_add(&bench, &sink, 0, "a");
    listen(&sink, 0, "b", note);
    listen(&analyzer, 5, "c", note);
    listen(&analyzer, -1, "d", note);
    ms_subscribe(first, MS_KIND(MS_MARK), note);
    ms_subscribe(first, MS_KIND(MS_MARK), note);
    EMIT(&bench, .kind = MS_MARK, .text = "1");
    EMIT(&bench, .kind = MS_SYSTEM, .text = "2");
    expect("c1 a1 b1 d1 ");
}

static void answer_twice(ms_instance *self, void *state, const ms_event *event)
{
    (void)state;
    char text[] = "2";
    for (; !(event->flags & MS_EVENT_DERIVED) && text[0] < '4'; text[0]++)
        ms_publish(self, &(ms_event){.kind = MS_MARK, .thread = event->thread, .text = text});
}

static void queues_what_a_subscriber_publishes(void)
{
    start();
    listen(&analyzer, 1, "", answer_twice);
    listen(&sink, 0, "s", note);
    EMIT(&bench, .kind = MS_MARK, .text = "1");
    expect("s1 s2 s3 ");
}

static void swap_victim(ms_instance *self, void *state, const ms_event *event)
{
    (void)state, (void)event;
    ms_unsubscribe(victim, MS_KIND(MS_MARK), note);
    ms_unsubscribe(self, MS_ALL_KINDS, swap_victim);
    ms_subscribe(self, MS_KIND(MS_MARK), note);
}

static void unsubscribes_at_once_and_subscribes_from_the_next_event(void)
{
    start();
    listen(&analyzer, 2, "a", swap_victim);
    victim = listen(&analyzer, 1, "v", note);
    listen(&analyzer, 0, "z", note);
    EMIT(&bench, .kind = MS_MARK, .text = "1");
    EMIT(&bench, .kind = MS_MARK, .text = "2");
    expect("z1 a2 z2 ");
}

static void hides_from_sinks_what_is_outside_the_window(void)
{
    start();
    listen(&analyzer, 1, "a", note);
    listen(&sink, 0, "s", note);
    EMIT(&bench, .kind = MS_CAPTURE_STOP);
    EMIT(&bench, .kind = MS_MARK, .text = "1");
    EMIT(&bench, .kind = MS_CAPTURE_START);
    EMIT(&bench, .kind = MS_MARK, .text = "2\xff");
    expect("a1 a2\xef\xbf\xbd s2\xef\xbf\xbd ");
}

static void note_call(ms_instance *self, void *state, const ms_event *event)
{
    (void)state;
    bool begins = event->kind == MS_OP_BEGIN || event->kind == MS_KERNEL_BEGIN;
    note(self, begins ? "+" : "-", &(ms_event){.text = event->name->text});
}

static void mends_the_nesting_of_operators(void)
{
    start();
    ms_subscribe(bench_add(&bench, &sink, 0, NULL),
                 MS_KIND(MS_OP_BEGIN) | MS_KIND(MS_OP_END) | MS_KIND(MS_KERNEL_BEGIN) |
                     MS_KIND(MS_KERNEL_END),
                 note_call);
    EMIT(&bench, .kind = MS_OP_END, .name = ms_intern(bench.core, "stray"));
    EMIT(&bench, .kind = MS_OP_BEGIN, .name = ms_intern(bench.core, "outer"));
    EMIT(&bench, .kind = MS_OP_BEGIN, .name = ms_intern(bench.core, "inner"));
    EMIT(&bench, .kind = MS_KERNEL_BEGIN, .name = ms_intern(bench.core, "k"));
    CU_ASSERT_STRING_EQUAL(bench.thread->operation->text, "inner");
    EMIT(&bench, .kind = MS_OP_END, .name = ms_intern(bench.core, "inner"));
    ms_run_finish(bench.host);
    CU_ASSERT_STRING_EQUAL(heard, "+outer +inner +k -k -inner -outer ");
}

static void note_size(ms_instance *self, void *state, const ms_event *event)
{
    (void)state;
    CU_ASSERT(event->flags & MS_EVENT_RESTATED);
    note(self, ms_bytes_text(event->block->size).text, event);
}

static void open_late(ms_instance *self, void *state)
{
    (void)state;
    ms_subscribe(self, MS_KIND(MS_ALLOC), note_size);
}

static void tells_a_late_plugin_of_the_live_blocks(void)
{
    static const ms_plugin late = {.role = MS_ANALYZER, .open = open_late};
    start();
    const ms_allocator *pool = ms_allocator_get(bench.core, "P", NULL, MS_LEVEL_SYSTEM);
    for (uint64_t size = 1; size <= 3; size++)
        EMIT(&bench, .kind = MS_ALLOC, .allocator = pool, .address = 100 - 10 * size, .size = size);
    EMIT(&bench, .kind = MS_FREE, .allocator = pool, .address = 80);
    bench_add(&bench, &late, 0, NULL);
    expect("1 B 3 B ");
}

static void a_detail_that_is_not_json_becomes_text(void)
{
    const ms_detail details[] = {{"good", MS_DETAIL_JSON, .text = "[1]"},
                                 {"bad", MS_DETAIL_JSON, .text = "[1"}};
    start();
    ms_report(bench.core, &(ms_finding){.details = details, .detail_count = 2});
    CU_ASSERT_EQUAL(ms_host_final_results(bench.host)->findings.items[0]->finding.details[0].type,
                    MS_DETAIL_JSON);
    CU_ASSERT_EQUAL(ms_host_final_results(bench.host)->findings.items[0]->finding.details[1].type,
                    MS_DETAIL_TEXT);
    expect("");
}

UNIT_MAIN("bus", UNIT(a_detail_that_is_not_json_becomes_text),
          UNIT(calls_by_priority_then_in_order), UNIT(queues_what_a_subscriber_publishes),
          UNIT(unsubscribes_at_once_and_subscribes_from_the_next_event),
          UNIT(hides_from_sinks_what_is_outside_the_window), UNIT(mends_the_nesting_of_operators),
          UNIT(tells_a_late_plugin_of_the_live_blocks))
