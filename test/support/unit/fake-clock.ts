/** Runtime parts under test, in virtual time. */
import { jsonLogger } from "#runtime/telemetry/log";
import { VirtualClock } from "../../simulation/time.ts";

export function fakeHost() {
  const clock = new VirtualClock();
  /** Lets time pass, with every timer and promise that falls within it. */
  async function advance(milliseconds) {
    let over = false;
    // The second timer goes behind all others of that instant.
    clock.after(milliseconds, () => clock.after(0, () => (over = true)));
    await clock.run(() => over);
  }
  return { clock, random: () => 0, log: jsonLogger("silent"), advance };
}
