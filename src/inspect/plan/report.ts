/** A forecast as `trimtab plan` reports it. With `-o json` this is the output. */
import { differences } from "#kube/json";
import { count } from "#kube/lists";
import { pinnedNode } from "#kube/node-fit";
import { type KubeObject, keyOf, type PodTemplate, type WholePod } from "#kube/objects";
import type { GateForecast, RollbackForecast } from "#workload/status/gates";
import type { ReleaseForecast, RoutingForecast } from "#workload/status/inspector";
import { inspectorOf } from "../catalog.ts";
import type { DryRunWait, PodChange } from "./dry-run.ts";
import type { NewPod } from "./sidecars.ts";

export interface WaveStep {
  readonly action: "update" | "recreate" | "remove" | "create" | "delete claim";
  /** Absent for a new pod that gets a random name. */
  readonly name?: string;
  readonly namespace?: string;
  /** For a new pod that is bound to one. */
  readonly node?: string;
  readonly restarts?: readonly string[];
  readonly reason: string;
}

export interface Obstacle {
  readonly reason: string;
  readonly message: string;
  /** The first wave in which it acts. */
  readonly wave: number;
}

export interface ObjectForecast {
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  readonly change: "create" | "change" | "none" | "refused";
  readonly error?: string;
  /** The fields of the spec that change. */
  readonly fields?: readonly string[];
  readonly method?: "in place" | "recreate";
  /** What decides for recreation. */
  readonly because?: readonly string[];
  readonly waves?: readonly (readonly WaveStep[])[];
  /** For a workload whose pods Kubernetes picks itself. */
  readonly release?: ReleaseForecast;
  /** For a command's write to a native workload, or to its Rollout: no waves does not mean that no pod moves. */
  readonly unplayed?: true;
  readonly routing?: RoutingForecast;
  readonly gates?: readonly GateForecast[];
  /** For a RolloutGate: the Rollouts that it selects. */
  readonly judges?: readonly string[];
  /** What it does to objects other than pods. */
  readonly effects?: readonly string[];
  /** For a workload that is rolled back now, even if it is unchanged. */
  readonly rolledBack?: RollbackForecast;
  /** For a native workload: how many pods a change of `replicas` adds, or below 0 removes. */
  readonly resize?: number;
  readonly newPods?: readonly NewPod[];
  readonly holds?: readonly Obstacle[];
  /** What it still waits for at the end. */
  readonly unfinished?: readonly Obstacle[];
  /** For each workload whose new template reaches none of its pods. */
  readonly withheld?: readonly string[];
  readonly warnings?: readonly string[];
}

export interface Forecast {
  readonly objects: readonly ObjectForecast[];
  /** Objects that Trimtab has no part in. */
  readonly skipped: readonly string[];
  /** False if it was cut off at the limit of waves or of added pods. */
  readonly complete: boolean;
  readonly assumptions: readonly string[];
  readonly warnings: readonly string[];
}

export type Specified = KubeObject & { readonly spec?: { readonly template?: PodTemplate } };

export function changedFields(old: Specified, next: Specified): string[] {
  return differences(old.spec, next.spec, "spec");
}

/** Its template changes, but something stops the update before the first pod, so the method never shows. */
export function isUndecided({ fields = [], method, unfinished = [], withheld = [] }: ObjectForecast): boolean {
  const stalls = !method && unfinished.length > 0 && fields.some((field) => field.startsWith("spec.template"));
  return stalls || withheld.length > 0;
}

/** Tells recreation from removal: a pod is recreated if another takes its name or node, or the total does not shrink. */
function removals(touches: readonly PodChange[]): Set<PodChange> {
  const placeOf = ({ object, nameless, owner }: PodChange): string | undefined => {
    const { spec } = object as WholePod;
    return inspectorOf(owner.resource).perNode
      ? (spec.nodeName ?? pinnedNode(spec))
      : nameless
        ? undefined
        : keyOf(object.metadata);
  };
  const created = touches.filter(({ verb }) => verb === "create");
  const places = new Set(created.map(placeOf));
  const unplaced = touches.filter((touch) => touch.verb === "delete" && !places.has(placeOf(touch) ?? ""));
  const substitutes = created.filter((touch) => placeOf(touch) === undefined).length;
  return new Set(unplaced.slice(0, Math.max(unplaced.length - substitutes, 0)));
}

export function wavesOf(touches: readonly PodChange[]): WaveStep[][] {
  const removed = removals(touches);
  const waves = new Map<number, WaveStep[]>();
  for (const touch of touches) {
    const { verb, object, nameless, reason, restarts, wave } = touch;
    const { name, namespace } = object.metadata;
    const action = verb === "delete" ? (removed.has(touch) ? "remove" : "recreate") : verb;
    const step: WaveStep = {
      action,
      name: nameless ? undefined : name,
      namespace,
      node: verb === "create" ? pinnedNode((object as WholePod).spec) : undefined,
      restarts: verb === "update" ? [...restarts] : undefined,
      reason: action === "recreate" ? (touch.replacedBecause ?? reason) : reason,
    };
    const steps = waves.get(wave) ?? [];
    waves.set(wave, steps);
    steps.push(step);
  }
  return [...waves.values()];
}

/** Each once, with waves counted as in `wavesOf`. What differs only by its pod counts as the same. */
export function obstaclesOf(holds: readonly DryRunWait[], touches: readonly PodChange[]): Obstacle[] {
  const waves = [...new Set(touches.map(({ wave }) => wave))];
  const distinct = new Map<string, Obstacle>();
  for (const { reason, message: own, forAnyPod: message = own, key = message, wave } of holds)
    if (!distinct.has(key))
      distinct.set(key, { reason: reason.name, message, wave: count(waves, (each) => each < wave) + 1 });
  return [...distinct.values()];
}
