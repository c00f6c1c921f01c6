/** Shows something about many objects, once or as it changes. */
import { Board } from "#inspect/status/board";
import { Heartbeat } from "#inspect/status/heartbeat";
import type { Row } from "#inspect/status/row";
import { isSelected, LISTED_KINDS, type ListedKind } from "#inspect/status/rows";
import { hasCode, messageOf } from "#kube/errors";
import { selectorText } from "#kube/selector";
import { sleep, systemClock } from "#kube/time";
import { type Cluster, withCluster } from "../cluster.ts";
import type { Invocation } from "../invocation.ts";
import { print } from "../render/output.ts";
import { printable } from "../render/printable.ts";
import { type Frame, liveScreen, type Paint, painter } from "../render/terminal.ts";
import type { ListOptions } from "./options.ts";

const FRAME_INTERVAL = 200;

export interface ListResult {
  readonly warnings: readonly string[];
}

interface Extent {
  readonly everywhere: boolean;
  /** Such as `in namespace shop with the labels app=web`. */
  readonly words: string;
}

export interface ListView<Result extends ListResult> {
  readonly kinds?: readonly ListedKind[];
  /** For one that reads from the API server each time. */
  readonly interval?: number;
  read(rows: readonly Row[], cluster: Cluster): Promise<Result>;
  draw(result: Result, extent: Extent, paint: Paint): Frame;
}

function withWarnings(frame: Frame, warnings: readonly string[], paint: Paint): Frame {
  const notes = warnings.map((warning) => paint("red", printable(`warning: ${warning}`)));
  return { lines: (height) => [...notes, ...frame.lines(height - notes.length)], facts: [...notes, ...frame.facts] };
}

interface Followed<Result> {
  readonly first: Result;
  readonly heartbeat: Heartbeat;
  readonly signal: AbortSignal;
  readonly interval?: number;
  read(): Promise<Result>;
  draw(result: Result): Frame;
}

/** Reading and drawing go on side by side, so that a read that hangs does not keep the warning from the screen. */
async function follow<Result extends ListResult>(
  followed: Followed<Result>,
  { output }: ListOptions,
  invocation: Invocation,
): Promise<Result> {
  const { heartbeat, signal, interval = FRAME_INTERVAL } = followed;
  const screen = output === "json" ? undefined : liveScreen(invocation);
  let [result, failure, printed] = [followed.first, undefined as string | undefined, ""];
  async function keepReading(): Promise<void> {
    for (let cost = 0; !signal.aborted; ) {
      await sleep(systemClock, Math.max(interval, 4 * cost), signal);
      const started = systemClock.elapsed();
      try {
        [result, failure] = [await followed.read(), undefined];
        cost = systemClock.elapsed() - started;
      } catch (error) {
        failure = messageOf(error);
      }
    }
  }
  void keepReading();
  for (; !signal.aborted; await sleep(systemClock, FRAME_INTERVAL, signal)) {
    const trouble = heartbeat.staleness()?.message ?? failure;
    const warnings = [
      ...heartbeat.warnings,
      ...result.warnings,
      ...(trouble ? [`this may be out of date: ${trouble}`] : []),
    ];
    const line = screen ? "" : `${JSON.stringify({ ...result, warnings })}\n`;
    screen?.show(withWarnings(followed.draw(result), warnings, painter(invocation)));
    if (line !== printed) invocation.out.write(line);
    printed = line;
  }
  screen?.done();
  return result;
}

/** Resolves with the last result. */
export function showList<Result extends ListResult>(
  view: ListView<Result>,
  options: ListOptions,
  invocation: Invocation,
): Promise<Result> {
  const everywhere = options.allNamespaces ? { namespace: "" } : {};
  return withCluster({ ...options, ...everywhere }, invocation, async (cluster) => {
    const { cache, signal } = cluster;
    const [namespace, paint] = [cluster.namespace || undefined, painter(invocation)];
    const kinds = (view.kinds ?? LISTED_KINDS).filter(({ resource }) => resource.namespaced || !namespace);
    const board = new Board({ cache, signal, kinds, clock: systemClock });
    const heartbeat = new Heartbeat(cluster, board.view, systemClock);
    async function read(): Promise<Result> {
      await board.refresh().catch((error: unknown) => {
        const kind = kinds[0]?.resource.kind;
        throw hasCode(error, 404) ? new Error(`this cluster does not serve ${kind}; is Trimtab installed?`) : error;
      });
      const result = await view.read(
        board.rows().filter((row) => isSelected(row, options.selector)),
        cluster,
      );
      return { ...result, warnings: [...board.warnings(), ...result.warnings] };
    }
    const labels = options.selector ? ` with the labels ${selectorText(options.selector)}` : "";
    const extent = {
      everywhere: !namespace,
      words: `${namespace ? `in namespace ${namespace}` : "in the cluster"}${labels}`,
    };
    const draw = (shown: Result): Frame => view.draw(shown, extent, paint);
    const [first] = await Promise.all([read(), heartbeat.beat()]);
    if (options.watch)
      return follow({ first, read, draw, heartbeat, signal, interval: view.interval }, options, invocation);
    const result = { ...first, warnings: [...heartbeat.warnings, ...first.warnings] };
    if (options.output === "json") print(invocation, options, result, () => []);
    else {
      for (const warning of result.warnings) invocation.err.write(`warning: ${printable(warning)}\n`);
      invocation.out.write(`${draw(result).lines(Infinity).join("\n")}\n`);
    }
    return result;
  });
}
