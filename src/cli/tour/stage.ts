import { systemClock } from "#kube/time";
import type { Overview, Viewer } from "#workload/status/overview";
import type { Cluster } from "../cluster.ts";
import type { Invocation } from "../invocation.ts";
import { showLive } from "../render/live.ts";
import { painter } from "../render/terminal.ts";

const SCENE_LIMIT = 120_000;

/** What the parts of the tour narrate and watch with. */
export class TourStage {
  private scenes = 0;

  constructor(
    readonly cluster: Cluster,
    private readonly invocation: Invocation,
  ) {}

  scene(title: string): void {
    this.invocation.out.write(`\n${painter(this.invocation)("bold", `${++this.scenes}. ${title}`)}\n\n`);
  }

  say(...lines: readonly string[]): void {
    this.invocation.out.write(`\n${lines.join("\n")}\n`);
  }

  /** Shows the live view until the condition holds. */
  async watch<Shown extends Overview>(
    viewer: Viewer<Shown>,
    name: string,
    condition: (overview: Shown) => boolean,
  ): Promise<Shown> {
    const deadline = systemClock.elapsed() + SCENE_LIMIT;
    const until = (overview: Shown): boolean => condition(overview) || systemClock.elapsed() > deadline;
    const last = await showLive(this.cluster, { viewer, name, until }, this.invocation);
    this.cluster.signal.throwIfAborted();
    if (!condition(last)) throw new Error(`the tour is stuck: ${last.verdict.text}`);
    return last;
  }
}
