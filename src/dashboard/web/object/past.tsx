/** What has happened to an object: its revisions and its events. */
import type { ReactNode } from "react";
import { Bounded } from "../widgets/bounded.tsx";
import { Empty, Loaded, Section } from "../widgets/section.tsx";
import { Sentence } from "../widgets/sentence.tsx";
import { State } from "../widgets/state.tsx";
import { Age } from "../widgets/time.tsx";
import type { BackgroundParts } from "./background.ts";

interface EntriesProps<Item> {
  readonly items: readonly Item[];
  readonly none: string;
  readonly timeOf: (item: Item) => string;
  readonly children: (item: Item) => ReactNode;
}

function Entries<Item>({ items, none, timeOf, children }: EntriesProps<Item>): ReactNode {
  if (items.length === 0) return <Empty>{none}</Empty>;
  return (
    <Bounded items={items} first={8}>
      {(shown) => (
        <ol className="entries">
          {shown.map((item, i) => (
            <li key={i}>
              <div>
                <span className="when muted small">
                  <Age time={timeOf(item)} /> ago
                </span>
                {children(item)}
              </div>
            </li>
          ))}
        </ol>
      )}
    </Bounded>
  );
}

export function History({ history }: Pick<BackgroundParts, "history">): ReactNode {
  return (
    <Section title="History">
      <Loaded part={history}>
        {(revisions) => (
          <Entries items={revisions} none="No revisions are stored." timeOf={({ created }) => created}>
            {({ number, hash, images, current, stable, cause }) => (
              <>
                <p>
                  <b>Revision {number}</b> <span className="mono muted small">{hash}</span>{" "}
                  {current && <span className="tag busy">current</span>} {stable && <span className="tag">stable</span>}
                </p>
                <p className="mono small">{images.join(", ")}</p>
                {cause && <p className="muted">{cause}</p>}
              </>
            )}
          </Entries>
        )}
      </Loaded>
    </Section>
  );
}

export function Events({ events }: Pick<BackgroundParts, "events">): ReactNode {
  return (
    <Section title="Events">
      <Loaded part={events}>
        {(items) => (
          <Entries items={items} none="No recent events." timeOf={({ time }) => time}>
            {({ type, reason, object, message, count }) => (
              <>
                <p>
                  {type === "Warning" ? (
                    <State tone="warn" icon="alert">
                      Warning: {reason}
                    </State>
                  ) : (
                    <b>{reason}</b>
                  )}{" "}
                  <span className="muted small">
                    {object}
                    {count > 1 && ` · ${count} times`}
                  </span>
                </p>
                <p>
                  <Sentence text={message} />
                </p>
              </>
            )}
          </Entries>
        )}
      </Loaded>
    </Section>
  );
}
