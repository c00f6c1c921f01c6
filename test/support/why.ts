import { expect } from "vitest";
import { why } from "#inspect/why/why";
import { eventually } from "./cluster.ts";

/** Each path from the top to a root cause, as `Kind:Reason > Kind:Reason`, with that root. */
export function chains(causes, above = []) {
  return causes.flatMap((cause) => {
    const path = [...above, `${cause.object.split(" ")[0]}:${cause.reason}`];
    return cause.because.length > 0 ? chains(cause.because, path) : [{ ...cause, path: path.join(" > ") }];
  });
}

export const ask = (ns, resource, name = "web") => why(ns.client, resource, { namespace: ns.name, name });

/** Waits until this chain is the only explanation. Its root must say since when, and what would unblock it. */
export function explains(ns, resource, path, message = "", name = "web") {
  return eventually(async () => {
    const found = chains((await ask(ns, resource, name)).causes);
    expect(found.map((root) => root.path)).toEqual([path]);
    expect(found[0]).toMatchObject({
      message: expect.stringContaining(message),
      since: expect.stringMatching(/^20/),
      unblock: expect.any(String),
    });
  });
}
