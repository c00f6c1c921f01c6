import type { ReactNode } from "react";
import type { Problem } from "../data/request.ts";
import { Icon } from "./icon.tsx";
import { Sentence } from "./sentence.tsx";
import type { Look } from "./state.tsx";

interface NoticeProps extends Look {
  readonly role?: "alert";
  readonly children: ReactNode;
}

export function Notice({ tone, icon, role, children }: NoticeProps): ReactNode {
  return (
    <div className={`notice ${tone}`} role={role}>
      <Icon name={icon} />
      <div>{children}</div>
    </div>
  );
}

export function Warnings({ warnings }: { readonly warnings: readonly string[] }): ReactNode {
  if (warnings.length === 0) return null;
  return (
    <Notice tone="plain" icon="info">
      <ul aria-label="Warnings">
        {[...new Set(warnings)].map((warning) => (
          <li key={warning}>
            <Sentence text={warning} />
          </li>
        ))}
      </ul>
    </Notice>
  );
}

/** In place of one part of a view. */
export function FailedPart({ failure }: { readonly failure: Problem }): ReactNode {
  const forbidden = failure.reason === "Forbidden";
  return (
    <Notice tone="plain" icon={forbidden ? "lock" : "alert"}>
      <b>{forbidden ? "You may not see this." : "This could not be read."}</b>
      <span className="detail">
        <Sentence text={failure.message} />
      </span>
    </Notice>
  );
}
