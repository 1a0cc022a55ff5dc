// SPDX-License-Identifier: Apache-2.0
// The answers and what was not seen, in the words of the digest.

const SECTION_OF_TOPIC = {
  growth: "leaks", peak: "peak", ranks: "ranks", other: "findings",
};
const ENTRIES_IN_VIEW = 8;

function entryView(entry) {
  if ("percent" in entry) return shareRow(entry.text, entry.bytes, entry.percent);
  const finding = report.groups[entry.group];
  return el("p", { class: entry.tone },
    withLead(entry.text, entry.lead),
    tag(entry.who),
    finding && link(finding.stack.length ? "stack" : "details", () => revealFinding(entry.group)),
    entry.more && tag(`and ${countText(entry.more)} more`));
}

function answerView({ topic, question, entries: all }) {
  const entries = all.filter((entry) => !entry.sparkline);
  const section = byId(`charts-${topic}`) ?? byId(SECTION_OF_TOPIC[topic]);
  const rest = entries.slice(ENTRIES_IN_VIEW);
  return el("div", { class: `answer ${entries[0].tone}`, "data-topic": topic },
    el("h2", {}, section && !section.hidden ? el("a", { href: `#${section.id}` }, question) : question),
    el("div", {},
      entries.slice(0, ENTRIES_IN_VIEW).map(entryView),
      rest.length && el("details", {}, el("summary", {}, `${rest.length} more`), rest.map(entryView))));
}

function showAnswers() {
  fill(byId("answers"), report.answers.filter((answer) => answer.entries.length).map(answerView));
}
