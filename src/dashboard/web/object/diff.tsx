import { structuredPatch } from "diff";
import { type ReactNode, useMemo } from "react";
import { Bounded } from "../widgets/bounded.tsx";
import { Empty, Loaded, Section } from "../widgets/section.tsx";
import type { BackgroundParts } from "./background.ts";

/** The time that a comparison takes grows with the square of this. */
const MOST_CHANGED_LINES = 2000;
const GAP = "  ⋯";

function Diff({ from, to }: { readonly from: string; readonly to: string }): ReactNode {
  const lines = useMemo(
    () =>
      structuredPatch("", "", from, to, "", "", { context: 4, maxEditLength: MOST_CHANGED_LINES })?.hunks.flatMap(
        (hunk, i) => [...(i > 0 ? [GAP] : []), ...hunk.lines.filter((line) => !line.startsWith("\\"))],
      ),
    [from, to],
  );
  if (!lines) return <Empty>More than {MOST_CHANGED_LINES} lines differ, which is too many to show.</Empty>;
  if (lines.length === 0) return <Empty>The two templates are the same.</Empty>;
  return (
    <Bounded items={lines} first={80}>
      {(shown) => (
        <pre className="listing diff">
          {shown.map((line, i) => {
            const Line = line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span";
            return <Line key={i}>{`${line.charAt(0)} ${line.slice(1)}`}</Line>;
          })}
        </pre>
      )}
    </Bounded>
  );
}

export function TemplateDiff({ templates }: Pick<BackgroundParts, "templates">): ReactNode {
  const pair = templates && "value" in templates ? templates.value : null;
  return (
    <Section title="Template change" note={pair && `${pair.from.title} → ${pair.to.title}`}>
      <Loaded part={templates}>
        {(both) =>
          both ? <Diff from={both.from.yaml} to={both.to.yaml} /> : <Empty>There is only one revision so far.</Empty>
        }
      </Loaded>
    </Section>
  );
}
