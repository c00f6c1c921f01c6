import type { ReactNode } from "react";
import type { PlottedCheck, ReleasePage } from "../../protocol.ts";
import { Empty, Section } from "../widgets/section.tsx";
import { Verdict } from "../widgets/state.tsx";
import { Table } from "../widgets/table.tsx";
import { clockTime } from "../widgets/time.tsx";
import { counted } from "../widgets/words.ts";
import { Plot } from "./plot.tsx";

/** The plot's figures as text, and all that there is of a check without figures. */
function Looks({ name, looks = [], query }: PlottedCheck): ReactNode {
  if (looks.length === 0 && !query) return null;
  return (
    <details>
      <summary>
        {counted(looks.length, "look")}
        {query && " and the query"}
      </summary>
      {query && <code className="query">{query}</code>}
      {looks.length > 0 && (
        <Table
          label={`Looks of ${name}`}
          items={[...looks.entries()].reverse()}
          keyOf={([i]) => String(i)}
          columns={[
            { heading: "Time", cell: ([, { time }]) => clockTime(time) },
            { heading: "Outcome", cell: ([, { outcome }]) => <Verdict word={outcome} /> },
            { heading: "Value", cell: ([, { value }]) => value },
          ]}
        />
      )}
    </details>
  );
}

function Check({ check }: { readonly check: PlottedCheck }): ReactNode {
  const { name, type, observe, state, reason, message, value, limit, plot } = check;
  const plotted = plot?.points.some((point) => point.value !== undefined);
  return (
    <li className={plotted ? "check" : "check wide"}>
      <div className="spread">
        <h4>
          {name} <span className="tag">{observe ? `${type}, only observes` : type}</span>
        </h4>
        <Verdict word={state}>{reason ? `${state}: ${reason}` : state}</Verdict>
      </div>
      {(value ?? limit) && (
        <p className="spread">
          {value && <b>{value}</b>} {limit && <span className="muted">Limit: {limit}</span>}
        </p>
      )}
      {message && <p className="muted small">{message}</p>}
      {plot && plotted && (
        <Plot plot={plot} label={`${name} over time. Last value: ${value ?? "none"}. Limit: ${limit ?? "none"}.`} />
      )}
      <Looks {...check} />
    </li>
  );
}

export function Gates({ gates }: Pick<ReleasePage, "gates">): ReactNode {
  return (
    <Section title="Gates">
      {gates.length === 0 && <Empty>No gate has judged this release.</Empty>}
      {gates.map(({ gate, run, mode, phase, step, message, checks }) => (
        <div key={run} className="gate">
          <div className="spread">
            <h3>
              {gate} <span className="tag">{mode} mode</span>
            </h3>
            <Verdict word={phase}>{step ? `${phase} at step ${step}` : phase}</Verdict>
          </div>
          {message && <p className="muted">{message}</p>}
          <ul className="checks">
            {checks.map((check) => (
              <Check key={check.name} check={check} />
            ))}
          </ul>
        </div>
      ))}
    </Section>
  );
}
