/** `trimtab why` with no name. */
import { lenderOf } from "#inspect/cluster/cluster-copy";
import { type Affected, type CauseGroup, type Survey, survey } from "#inspect/why/everything";
import { sortedSet } from "#kube/lists";
import { age } from "../render/causes.ts";
import { counted } from "../render/output.ts";
import { printable } from "../render/printable.ts";
import type { Paint } from "../render/terminal.ts";
import type { ListView } from "./list.ts";
import { STATES } from "./rows.ts";

function factOf({ object, cause }: Affected): string {
  const root = cause.object === object ? "" : `${cause.object}${cause.others ? ` and ${cause.others} more` : ""}: `;
  return printable(`${object}: ${root}${cause.message}`);
}

function groupLines({ reason, attention, objects }: CauseGroup, paint: Paint): string[] {
  const remedies = sortedSet(objects.map(({ cause }) => cause.unblock ?? ""));
  const remedy = (text: string | undefined, indent: string): string[] =>
    text ? [printable(`${indent}To unblock: ${text}`)] : [];
  return [
    paint(STATES[attention].style, printable(`${reason}: ${counted(objects.length, "object")}`)),
    ...objects.flatMap((each) => [
      `  ${factOf(each)}${each.cause.since ? ` (for ${age(each.cause.since)})` : ""}`,
      ...remedy(remedies.length > 1 ? each.cause.unblock : undefined, "    "),
    ]),
    ...remedy(remedies.length > 1 ? undefined : remedies[0], "  "),
  ];
}

export const causeList: ListView<Survey> = {
  interval: 2000,
  read: (rows, cluster) => survey({ ...cluster, lender: lenderOf(cluster.cache) }, rows),
  draw({ groups, rolling }, { words }, paint) {
    const ending = [
      ...(groups.length === 0 ? [printable(`Nothing ${words} is stuck or waits for you.`)] : []),
      ...(rolling > 0 ? [`${counted(rolling, "object")} ${rolling === 1 ? "is on its" : "are on their"} way.`] : []),
    ];
    const all = [...groups.map((group) => groupLines(group, paint)), ending].filter((lines) => lines.length > 0);
    const lines = all.flatMap((block, i) => (i > 0 ? ["", ...block] : block));
    return {
      lines: (height) =>
        lines.length > height ? [...lines.slice(0, height - 1), `and ${lines.length - height + 1} more lines`] : lines,
      facts: [
        ...groups.flatMap(({ reason, objects }) => objects.map((each) => `${printable(reason)}: ${factOf(each)}`)),
        ...ending,
      ],
    };
  },
};
