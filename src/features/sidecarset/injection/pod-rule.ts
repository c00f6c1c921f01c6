/** Admission of the pods that SidecarSets select. */
import type { SidecarSet } from "#api/sidecarset/schema";
import { type Pin, pinOf } from "#api/sidecarset/settings";
import { messageOf } from "#kube/errors";
import { scaled } from "#kube/int-or-percent";
import type { WholePod } from "#kube/objects";
import { matches } from "#kube/selector";
import { policiesIn, type Scope, type ScopedRule } from "#runtime/admission/scope/scope";
import type { AdmissionRequest, Verdict } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { POD_CREATE } from "#workload/pod/requests";
import { describeDangling, historyForPin, isBrandNew, resolve } from "../history.ts";
import { setsForNewPod, sidecarSetSource } from "../selection.ts";
import { type Injection, inject } from "./inject.ts";
import { Unfit } from "./metadata.ts";

function followsPin({ spec }: SidecarSet, pin: Pin, pod: WholePod, random: () => number): boolean {
  const { paused, selector, partition } = spec.updateStrategy ?? {};
  if (!pin.partial || paused || (selector && !matches(selector, pod.metadata.labels))) return true;
  return typeof partition === "string" && random() * 1e6 < (scaled(partition, 1e6, "up") ?? 0);
}

function injectionOf(set: SidecarSet, pod: WholePod, context: Context): Injection & { readonly warning?: string } {
  const { name } = set.metadata;
  const history = historyForPin(set, context);
  const pin = pinOf(set.spec);
  const pinned = pin && resolve(pin, history);
  if (!pin || pinned) {
    return { set: name, revision: pinned && followsPin(set, pin, pod, context.random) ? pinned : history.latest };
  }
  const warning = `SidecarSet ${name}: ${describeDangling(pin, history)}`;
  if (!isBrandNew(history)) throw new Unfit(warning);
  return { set: name, revision: history.latest, warning };
}

function review({ object, namespace = "" }: AdmissionRequest, context: Context): Verdict {
  const pod = object as WholePod;
  const sets = setsForNewPod(namespace, pod.metadata.labels, context.view);
  // The server refuses a pod without containers after this, and a sidecar must not make it look valid.
  if (sets.length === 0 || !pod.spec.containers?.length) return {};
  try {
    const injections = sets.map((set) => injectionOf(set, pod, context));
    const { pod: injected, warnings } = inject(pod, injections, context);
    return { object: injected, warnings: [...injections.flatMap(({ warning }) => warning ?? []), ...warnings] };
  } catch (error) {
    if (!(error instanceof Unfit)) throw error;
    return { refusal: { code: 400, reason: "BadRequest", message: messageOf(error) } };
  }
}

function scopesOf({ spec }: SidecarSet): Scope[] {
  if (!spec?.selector || spec.injectionStrategy?.paused) return [];
  return [{ selector: spec.selector, namespaceSelector: spec.namespaceSelector }];
}

export const sidecarRule: ScopedRule = {
  requests: [POD_CREATE],
  policies: policiesIn(sidecarSetSource, scopesOf),
  review,
};
