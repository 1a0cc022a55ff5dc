/* SPDX-License-Identifier: Apache-2.0 */
/* `fail_on`. A gate that no plugin of the pipeline can fail is refused: it would always pass. */
#include "config/names.h"
#include "config/options.h"
#include "config/pipeline.h"

#include <stdlib.h>
#include <string.h>

/* The text after "peak=", or NULL if the word is no budget. */
static const char *budget_of(const char *word)
{
    if (strncasecmp(word, "peak", strlen("peak")) != 0)
        return NULL;
    const char *rest = word + strlen("peak");
    rest += strspn(rest, " ");
    return !*rest ? rest : strchr("=:>", *rest) ? rest + 1 : NULL;
}

static ms_refusal add_gate(struct ms_pipeline *pipeline, const struct ms_node *word,
                           const struct ms_names *reported, struct ms_names *chosen)
{
    const char *budget = budget_of(word->text);
    if (budget) {
        if (pipeline->peak_budget)
            return ms_refuse(word, "fail_on has a second peak budget");
        if (!ms_parse_bytes(budget, &pipeline->peak_budget) || !pipeline->peak_budget)
            return ms_refuse(word, "bad budget '%.80s'; write it as peak=8GiB", word->text);
        return NULL;
    }
    for (size_t i = 0; i < reported->count; i++) {
        if (ms_same_name(reported->items[i], word->text)) {
            ms_names_add(chosen, reported->items[i]);
            return NULL;
        }
    }
    if (ms_nearest_name(reported->items, word->text))
        return ms_refuse_unknown(word, "kind of finding", reported->items);
    char *kinds = ms_arena_keep(&pipeline->arena, ms_names_text(reported->items));
    return ms_refuse(word,
                     "no analyzer in this pipeline reports '%.80s'; choose from %s%speak=SIZE",
                     word->text, kinds, *kinds ? ", " : "");
}

ms_refusal ms_pipeline_parse_gates(struct ms_pipeline *pipeline)
{
    if (!pipeline->gates)
        return NULL;
    struct ms_node *words;
    ms_refusal refusal = ms_node_words(&pipeline->arena, pipeline->gates, &words);
    pipeline->gates = NULL;
    if (refusal || (words->count == 1 && ms_same_name(words->items[0]->text, "none")))
        return refusal;
    struct ms_names reported = {0};
    for (size_t i = 0; i < pipeline->stage_count; i++)
        for (const char *const *kind = pipeline->stages[i]->plugin->findings; kind && *kind; kind++)
            ms_names_add(&reported, *kind);
    struct ms_names chosen = {0};
    for (size_t i = 0; !refusal && i < words->count; i++)
        refusal = add_gate(pipeline, words->items[i], &reported, &chosen);
    if (chosen.items)
        pipeline->fail_on = (ms_list){ms_arena_keep(&pipeline->arena, chosen.items), chosen.count};
    free(reported.items);
    return refusal;
}
