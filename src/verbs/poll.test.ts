import { expect, test } from "vitest";
import { ApiError } from "#kube/errors";
import { fakeHost } from "../../test/support/unit/fake-clock.ts";
import { poll } from "./poll.ts";

const WAIT = { state: "Waiting." };
const OUTAGE = new Error("no answer", { cause: Object.assign(new Error("refused"), { code: "ECONNREFUSED" }) });

/** `passAt` gets the seconds since the start. Resolves with the result or the error's message, and when that came. */
async function outcome(timeout, passAt) {
  const { clock, advance } = fakeHost();
  const started = clock.elapsed();
  const seconds = () => Math.floor((clock.elapsed() - started) / 1000);
  const session = { clock, signal: new AbortController().signal, progress: () => undefined };
  const ended = poll(session, timeout, async () => {
    const pass = passAt(seconds());
    if (pass instanceof Error) throw pass;
    return pass;
  }).catch(({ message }) => message);
  const timed = ended.then((value) => [value, seconds()]);
  await advance(200_000);
  return timed;
}

test.for([
  ["a short outage is waited out", 0, (at) => (at < 1 ? WAIT : at < 50 ? OUTAGE : { result: "ok" }), ["ok", 50]],
  ["a long one is not", 0, (at) => (at < 1 ? WAIT : OUTAGE), ["no answer", 61]],
  ["a server that never answered fails at once", 0, () => OUTAGE, ["no answer", 0]],
  ["so does a refusal", 0, (at) => (at < 1 ? WAIT : new ApiError(403, "forbidden")), ["forbidden", 1]],
  [
    "the timeout runs from the last advance",
    10_000,
    (at) => ({ ...WAIT, advanced: at < 20 }),
    ["timed out. Waiting.", 30],
  ],
])("%s", async ([, timeout, passAt, expected]) => expect(await outcome(timeout, passAt)).toEqual(expected));
