import type { Client } from "#kube/client/client";
import type { KubeObject } from "#kube/objects";
import type { Resource } from "#kube/resource";
import { listLive, readLive, type Source, type View } from "../view.ts";
import { Answers } from "./cache-view.ts";

/** One namespace as the server has it now. It starts no watch, and `find` costs a whole list. */
export function liveView(view: Pick<View, "ask" | "relist">, namespace: string | undefined): View {
  const lists = new Map<Source, readonly KubeObject[]>();
  function all<T extends KubeObject>(source: Source<T>): readonly T[] {
    if (!lists.has(source))
      lists.set(source, listLive(view, source.resource as Resource<KubeObject>, namespace).map(source.slimmer()));
    return lists.get(source) as readonly T[];
  }
  const get: View["get"] = (source, address) => {
    const whole = readLive(view, source.resource as Resource<KubeObject>, address);
    return whole && source.slimmer()(whole);
  };
  return {
    all,
    get,
    peek: get,
    find: (source, index, term) => all(source).filter((object) => index(object).includes(term)),
    relist: (source, where) => view.relist(source, where),
    ask: (requests) => view.ask(requests),
  };
}

/** The same for one decision of a command, which has no cache at all. */
export function askingView(client: Client, namespace: string | undefined): View {
  const answers = new Answers(client);
  return liveView({ ask: (requests) => answers.to(requests), relist: () => Infinity }, namespace);
}
