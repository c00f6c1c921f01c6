/**
 * Pods whose probes OpenKruise removed have them only in an annotation, which anyone who may patch the pod can write.
 * A probe is handed to the agent only if the template that the container came from has the same one.
 */
import { ANNOTATION, LIVENESS_CONDITION } from "#api/keys";
import { read } from "#api/metadata/reader";
import { adoptedIn, SAVED_PROBES, type SavedProbe, withProbeDefaults } from "#api/probes/liveness";
import type { Probe } from "#api/probes/schema";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { namesInPod } from "#api/sidecarset/settings";
import { transition } from "#kube/conditions";
import { jsonCopy, jsonEqual } from "#kube/json";
import { type Container, controllerOf } from "#kube/objects";
import { type ActionType, act } from "#runtime/actions";
import { type Plan, type PlanContext, type Wait, waitReason } from "#runtime/plan";
import { byOwnerUid, readLive, type View } from "#runtime/view";
import { isActive, type Pod, patchPod } from "#workload/pod/pod";
import { injectedSets } from "#workload/pod/sidecars";
import { readRevision } from "#workload/revisions/revisions";
import { revisionSource } from "#workload/sources";

const ADOPT_PROBES: ActionType = { what: "adopt the saved liveness probes of pod", done: "AdoptedLivenessProbes" };
const UNCONFIRMED = waitReason("LivenessProbeUnconfirmed", "recreate the pod");
const MOST_SETS = 16;

/** Someone has to ask: these probes have never run, and an upgrade or a take-over must restart nothing. */
export function mayNeedAdoption(pod: Pod): boolean {
  const { annotations = {} } = pod.metadata;
  return (
    isActive(pod) &&
    annotations[ANNOTATION.savedProbes] !== undefined &&
    annotations[ANNOTATION.runSavedProbes] === "true"
  );
}

/** Owner references can be patched too. A pod's name cannot, and it is its workload's and one more word. */
function isNamedAfter({ metadata: { name } }: Pod, workload: string): boolean {
  const isCut = name.length === 63 && workload.startsWith(name.slice(0, 58));
  return isCut || name.slice(0, name.lastIndexOf("-")) === workload;
}

function workloadContainers(pod: Pod, view: View): Container[] {
  return view
    .find(revisionSource, byOwnerUid, controllerOf(pod)?.uid ?? "")
    .filter(
      (each) => each.metadata.namespace === pod.metadata.namespace && isNamedAfter(pod, controllerOf(each)?.name ?? ""),
    )
    .flatMap((revision) => readRevision(revision)?.template.spec.containers ?? []);
}

function injectedContainers(pod: Pod, view: View): Container[] {
  return injectedSets(pod)
    .slice(0, MOST_SETS)
    .flatMap((name) => readLive(view, SIDECARSETS, { name })?.spec?.containers ?? [])
    .flatMap((sidecar) => namesInPod(sidecar).map((name) => ({ ...sidecar, name })));
}

function isIn(containers: readonly Container[], saved: SavedProbe): boolean {
  const meaning = (probe: Probe): unknown => jsonCopy(withProbeDefaults(probe));
  return containers.some(
    ({ name, livenessProbe }) =>
      name === saved.name && livenessProbe && jsonEqual(meaning(livenessProbe as Probe), meaning(saved.livenessProbe)),
  );
}

export function planAdoption(pod: Pod, { view, now }: PlanContext): Plan {
  const adopted = adoptedIn(pod.status.conditions);
  const saved = mayNeedAdoption(pod) ? (read(SAVED_PROBES, pod.metadata) ?? []) : [];
  const open = pod.spec.containers
    .filter(({ name, sealedLiveness }) => !sealedLiveness && !adopted.some((each) => each.name === name))
    .flatMap(({ name }) => saved.find((each) => each.name === name) ?? []);
  if (open.length === 0) return {};
  const own = workloadContainers(pod, view);
  const known = open.every((each) => isIn(own, each)) ? own : [...own, ...injectedContainers(pod, view)];
  const confirmed = open.filter((each) => isIn(known, each));
  const waits = open
    .filter((each) => !confirmed.includes(each))
    .map(({ name }): Wait => {
      const message = `the saved liveness probe of container ${name} is not run, as no template of the pod has it`;
      return { reason: UNCONFIRMED, subject: name, message, event: "Warning", passive: true };
    });
  if (confirmed.length === 0) return { waits };
  const message = JSON.stringify([...adopted, ...confirmed]);
  const condition = transition([], { type: LIVENESS_CONDITION.adopted, status: "True", message }, now);
  const write = patchPod(pod, { status: { conditions: [condition] } }, "version", "status");
  return { waits, actions: [act(ADOPT_PROBES, pod.metadata.name, "its template has the same ones", write)] };
}
