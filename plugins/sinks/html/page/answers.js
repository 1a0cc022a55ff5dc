// SPDX-License-Identifier: Apache-2.0
// The answers and what was not seen, in the words of the digest.
import { report } from "page/data.js";
import { button, byId, el, fill, firstAndMore, link, tag } from "page/dom.js";
import { findingLink, listTopic } from "page/findings.js";
import { shareRow, withLead } from "page/parts.js";
import { countText } from "page/text.js";

const SECTION_OF_TOPIC = { growth: "leaks", peak: "peak", ranks: "ranks", other: "findings" };
const ENTRIES_IN_VIEW = 12;

// An entry that is not a finding, such as how a process ended, has the rest only in summary.json.
function moreLink(entry, topic) {
  const text = `and ${countText(entry.more)} more`;
  return "group" in entry ? link(text, () => listTopic(topic)) : el("a", { href: "summary.json" }, `${text} in summary.json`);
}

function entryView(entry, topic) {
  if ("percent" in entry) return shareRow(entry.text, entry.bytes, 0, { percent: entry.percent });
  const finding = report.groups[entry.group];
  return el("p", { class: entry.tone },
    withLead(entry.text, entry.lead),
    finding ? findingLink(finding, entry.who) : tag(entry.who),
    entry.more && [" ", moreLink(entry, topic)]);
}

function answerView({ topic, question, entries: all }) {
  const entries = all.filter((entry) => !entry.sparkline);
  const section = [byId(SECTION_OF_TOPIC[topic]), byId(`charts-${topic}`)].find((each) => each && !each.hidden);
  return el("div", { class: `answer ${entries[0].tone}`, "data-topic": topic },
    el("h2", {}, section ? button(topic, { class: "link", onclick: () => section.scrollIntoView() }, question) : question),
    el("div", {}, firstAndMore(entries, ENTRIES_IN_VIEW, (entry) => entryView(entry, topic))));
}

export function showAnswers() {
  fill(byId("answers"), report.answers.filter((answer) => answer.entries.length).map(answerView));
}
