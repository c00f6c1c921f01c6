/** What a view shows in place of its data, or above it. */
import { type ReactNode, useEffect } from "react";
import { Link } from "wouter";
import type { Live } from "../../protocol.ts";
import type { Polled } from "../data/poll.ts";
import type { Problem } from "../data/request.ts";
import { Icon, type IconName } from "../widgets/icon.tsx";
import { Notice, Warnings } from "../widgets/notice.tsx";
import { Sentence } from "../widgets/sentence.tsx";
import { Age, clockTime } from "../widgets/time.tsx";

export function Title({ text }: { readonly text: string }): ReactNode {
  useEffect(() => {
    document.title = `${text} · Trimtab`;
  }, [text]);
  return null;
}

interface PlaceholderProps {
  readonly icon: IconName;
  readonly heading: string;
  /** `h1` if it stands for the whole view. */
  readonly level: "h1" | "h2";
  readonly children?: ReactNode;
}

export function Placeholder({ icon, heading, level: Heading, children }: PlaceholderProps): ReactNode {
  return (
    <div className="placeholder" role="status">
      <Icon name={icon} />
      <Heading>{heading}</Heading>
      {children}
    </div>
  );
}

const FAILURES: Readonly<Record<Problem["reason"], readonly [IconName, string]>> = {
  Unauthenticated: ["lock", "Not signed in"],
  Forbidden: ["lock", "You may not see this"],
  ReadOnly: ["lock", "Read-only"],
  NotFound: ["question", "Not found"],
  MovedOn: ["alert", "This cannot be shown"],
  Refused: ["alert", "This cannot be shown"],
  Unreachable: ["offline", "No connection to the cluster"],
  Disconnected: ["offline", "No connection to the dashboard"],
};

const isOutage = ({ reason }: Problem): boolean => reason === "Unreachable" || reason === "Disconnected";

export function FailedView({ failure }: { readonly failure: Problem }): ReactNode {
  const [icon, heading] = FAILURES[failure.reason];
  return (
    <Placeholder icon={icon} heading={heading} level="h1">
      {failure.reason === "Unauthenticated" ? (
        <p>
          Open the address that <code>trimtab dashboard</code> printed. It carries a token, which is new each time the
          command starts.
        </p>
      ) : (
        <p>
          <Sentence text={failure.message} />
        </p>
      )}
      {isOutage(failure) && <p>This page keeps trying.</p>}
      {failure.reason === "NotFound" && <Link href="/">Go to the overview</Link>}
    </Placeholder>
  );
}

interface LiveViewProps<Page> {
  /** What is shown, such as `shop/web`. */
  readonly subject: string;
  readonly polled: Polled<Live<Page>>;
  /** `old` is true while the data may no longer hold. */
  readonly children: (page: Live<Page>, old: boolean) => ReactNode;
}

/** Shows a page while there is one. Through an outage it keeps the last, and says how old that is. */
export function LiveView<Page>({ subject, polled, children }: LiveViewProps<Page>): ReactNode {
  const { data, failure, confirmed } = polled;
  if (data && failure?.reason === "NotFound")
    return (
      <Placeholder icon="trash" heading="Deleted" level="h1">
        <p>{subject} has been deleted. If it is created again, it will show here.</p>
        <Link href="/">Go to the overview</Link>
      </Placeholder>
    );
  if (failure && !(data && isOutage(failure))) return <FailedView failure={failure} />;
  if (!data) return <Placeholder icon="spinner" heading="Loading…" level="h1" />;
  const since = data.stale?.since ?? confirmed;
  return (
    <>
      {since && (
        <div className="stale">
          <Notice tone="warn" icon="offline" role="alert">
            <b>This data is old.</b> It is from {clockTime(since)}
            {/* An alert is read out at each change, so the ticking part is kept from it. */}
            <span aria-hidden="true">
              , <Age time={since} /> ago
            </span>
            . This page keeps trying.
            <span className="detail">
              <Sentence text={(failure ?? data.stale)?.message ?? ""} />
            </span>
          </Notice>
        </div>
      )}
      <Warnings warnings={data.warnings} />
      {children(data, since !== undefined)}
    </>
  );
}
