/** Shows something about many objects, once or as it changes. */
import { Board } from "#inspect/status/board";
import type { Row } from "#inspect/status/row";
import { isSelected, LISTED_KINDS, type ListedKind } from "#inspect/status/rows";
import { hasCode, messageOf } from "#kube/errors";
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

export interface ListView<Result extends ListResult> {
  readonly kinds?: readonly ListedKind[];
  /** For one that reads from the API server each time. */
  readonly interval?: number;
  read(rows: readonly Row[], cluster: Cluster): Promise<Result>;
  /** `namespace` is undefined for the whole cluster. */
  draw(result: Result, namespace: string | undefined, paint: Paint): Frame;
}

function withWarnings(frame: Frame, warnings: readonly string[], paint: Paint): Frame {
  const notes = warnings.map((warning) => paint("red", printable(`warning: ${warning}`)));
  return { lines: (height) => [...notes, ...frame.lines(height - notes.length)], facts: [...notes, ...frame.facts] };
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
    let result = await read();
    if (!options.watch) {
      if (options.output === "json") print(invocation, options, result, () => []);
      else {
        for (const warning of result.warnings) invocation.err.write(`warning: ${printable(warning)}\n`);
        invocation.out.write(`${view.draw(result, namespace, paint).lines(Infinity).join("\n")}\n`);
      }
      return result;
    }
    const screen = options.output === "json" ? undefined : liveScreen(invocation);
    let [printed, cost, failure] = ["", 0, undefined as string | undefined];
    while (!signal.aborted) {
      const trouble = failure ?? cluster.trouble(board.view.unreadable().map(({ resource }) => resource));
      const warnings = [...result.warnings, ...(trouble ? [`this may be out of date: ${trouble}`] : [])];
      const line = screen ? "" : `${JSON.stringify({ ...result, warnings })}\n`;
      screen?.show(withWarnings(view.draw(result, namespace, paint), warnings, paint));
      if (line !== printed) invocation.out.write(line);
      printed = line;
      await sleep(systemClock, Math.max(view.interval ?? FRAME_INTERVAL, 4 * cost), signal);
      const started = systemClock.elapsed();
      try {
        [result, failure] = [await read(), undefined];
        cost = systemClock.elapsed() - started;
      } catch (error) {
        failure = messageOf(error);
      }
    }
    screen?.done();
    return result;
  });
}
