import { backoff, sleep } from "../../kube/clock.ts";
import { ApiError, messageOf } from "../../kube/errors.ts";
import { POD_TEMPLATES, pathOf } from "../../kube/resource.ts";
import type { Ledgers } from "../claim-lane.ts";
import { CacheView, readLive } from "../view.ts";
import { Writer } from "../writer.ts";
import { type Pending, PROBE_LABEL, resourceOf } from "./configuration.ts";
import { planScope, type Situation } from "./plan.ts";

/** Within the 30 s that the API server gives the policy's own webhook. */
const PATIENCE = 20_000;

export function probeAnswer(serial: string | undefined): string {
  return `scope probe ${serial} came back`;
}

/** Writes pending policies into a configuration, and waits until the API server uses it. */
export class Widener {
  private next?: { readonly marks: Pending[]; readonly inUse: Promise<void> };
  private previous: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly fixed: Pick<Situation, "webhook" | "exempt" | "knowledge">,
    private readonly around: Ledgers,
    /** Where the probe is sent: the manager's own. */
    private readonly namespace: string,
  ) {}

  /** Policies that arrive during a write share the next one, and its probe. */
  widen(mark: Pending): Promise<void> {
    if (!this.next) {
      const deadline = this.around.host.clock.elapsed() + PATIENCE;
      const marks: Pending[] = [];
      const written = this.previous.then(() => {
        this.next = undefined;
        return this.persist(deadline, () => this.write(marks));
      });
      this.next = { marks, inUse: written.then((serial) => this.persist(deadline, () => this.probe(serial))) };
      // Writing again before the server has loaded this version would only keep it compiling.
      this.previous = this.next.inUse.catch(() => undefined);
    }
    this.next.marks.push(mark);
    return this.next.inUse;
  }

  /** Brings the configuration up to date once, and resolves with its serial. */
  async write(marks: readonly Pending[]): Promise<number> {
    const { host, client, cache, settings } = this.around;
    const { webhook } = this.fixed;
    const view = new CacheView(cache, client);
    const { writes, serial } = await view.decide(() => {
      const installed = readLive(view, resourceOf(webhook), { name: webhook.installed });
      if (!installed?.webhooks?.length) throw new Error(`${webhook.installed} is not installed`);
      const stored = readLive(view, resourceOf(webhook), { name: webhook.configuration });
      const context = { ...settings, view, now: host.clock.now(), random: host.random };
      return planScope({ ...this.fixed, installed, stored }, marks, context);
    });
    const writer = new Writer(client, () => undefined);
    for (const write of writes) {
      const outcome = await writer.send(write);
      if (outcome.result !== "done") throw new Error(outcome.message);
    }
    return serial;
  }

  private async probe(serial: number): Promise<void> {
    const { code, body } = await this.around.client.send({
      method: "POST",
      path: pathOf(POD_TEMPLATES, { namespace: this.namespace }),
      query: { dryRun: "All" },
      body: {
        metadata: { name: "trimtab-scope-probe", labels: { [PROBE_LABEL]: this.fixed.webhook.configuration } },
        template: { spec: { containers: [{ name: "probe", image: "probe" }] } },
      },
    });
    const answer = code < 300 ? "it met no webhook" : messageOf(new ApiError(code, body));
    if (!(Number(new RegExp(probeAnswer("(\\d+)")).exec(answer)?.[1]) >= serial))
      throw new Error(`a probe has not come back through the new entry: ${answer}`);
  }

  private async persist<T>(deadline: number, step: () => Promise<T>): Promise<T> {
    const { clock, random } = this.around.host;
    for (let attempt = 0; ; attempt++) {
      try {
        return await step();
      } catch (error) {
        if (clock.elapsed() > deadline) throw error;
        await sleep(clock, backoff(attempt, 4, 500) * (0.5 + random() / 2));
      }
    }
  }
}
