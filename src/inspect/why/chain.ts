/** Follows an object's waits, as its own controller decides them now, down to their root causes. */

import { ANNOTATION } from "#api/keys";
import { compareText } from "#kube/json";
import { type Event, type KubeObject, keyOf, timestamp, type WholePod } from "#kube/objects";
import { NODES, PODS, sameResource } from "#kube/resource";
import { FEATURES } from "#manager/features";
import type { Action } from "#runtime/actions";
import { mergeAll, type Plan, type Wait, waitReason } from "#runtime/plan";
import type { Subject } from "#runtime/telemetry/events";
import { source } from "#runtime/view";
import { referenceTo } from "#workload/owners/controllers";
import { availableAt, type Pod, readySince, slimPod } from "#workload/pod/pod";
import type { Fact } from "#workload/status/inspector";
import { lastEvent } from "#workload/status/last-event";
import { ENDS_BY_ITSELF, REFUSED, WAITING_FOR_HOOK } from "#workload/status/wait-reasons";
import { INSPECTORS, inspectorOf, POD_FACTS, RELEASE_KINDS } from "../catalog.ts";
import type { ClusterCopy } from "../cluster/cluster-copy.ts";
import { type Cause, causeOf, grouped, nameOf } from "./cause.ts";
import { podState } from "./pod-state.ts";
import { refusalOf } from "./refusals.ts";
import { dependenciesOf, lookUpSubject, ownerOf, podsOf, refuserIn } from "./relations.ts";
import { heldBack, statusFacts } from "./status-facts.ts";

const nodeSource = source(NODES);
const MOST_ACTIONS = 3;
const MIN_READY = waitReason("MinReadySeconds", ENDS_BY_ITSELF);
const DUE = waitReason("Due", "wait a moment; if it stays, see `trimtab doctor`", { passing: true });

type Timed = KubeObject["metadata"] & { readonly managedFields?: readonly { readonly time?: string }[] };

const isAbout = ({ subject }: Wait, { metadata }: KubeObject): boolean =>
  subject === metadata.name || subject === keyOf(metadata);

export class CauseFinder {
  private readonly visited = new Set<string>();
  private readonly plans = new Map<string, Plan>();
  /** Names of the reasons met so far that are symptoms. A cause has only the name, since it is the output. */
  private readonly symptoms = new Set<string>();

  constructor(private readonly cluster: ClusterCopy) {}

  /** Each object is explained once, where it is first met. */
  async explain(subject: Subject): Promise<Cause[]> {
    if (sameResource(subject.resource, PODS)) return this.ofPod(slimPod(subject.object as WholePod));
    if (this.visited.has(nameOf(subject))) return [];
    this.visited.add(nameOf(subject));
    const { cluster } = this;
    await cluster.read(subject.resource, subject.object.metadata);
    const { waits = [], actions = [] } = await this.planOf(subject);
    const pods = await cluster.decide(({ view }) => podsOf(subject, view));
    await cluster.readPods(pods);
    const names = new Set(pods.flatMap(({ metadata }) => [metadata.name, keyOf(metadata)]));
    const isOwn = ({ reason, subject: about = "", heldBy }: Wait): boolean =>
      reason.symptom === true || heldBy !== undefined || !names.has(about);
    const own = waits.filter(isOwn);
    const aboutPods = waits.filter((wait) => !isOwn(wait));
    const below: Cause[] = [];
    for (const pod of pods) below.push(...(await this.ofPod(pod, subject, aboutPods)));
    const deeper = grouped(below);
    const causes: Cause[] = [];
    for (const wait of own.filter(({ reason }) => !reason.symptom))
      causes.push(await this.waiting(subject, wait, await this.behind(subject, wait, deeper)));
    // Leave out a related object that only waits for pods which have been named already.
    const saysSomething = ({ reason, because }: Cause): boolean => because.length > 0 || !this.symptoms.has(reason);
    for (const other of await cluster.decide(({ view }) => dependenciesOf(subject, view)))
      deeper.push(...(await this.explain(other)).filter(saysSomething));
    for (const wait of own.filter(({ reason }) => reason.symptom))
      causes.unshift(await this.waiting(subject, wait, deeper.splice(0)));
    const dated = (fact: Fact): Cause => causeOf(subject, { ...fact, since: fact.since ?? this.lastWritten(subject) });
    const facts = (await cluster.decide(({ view }) => statusFacts(subject, view))).map(dated);
    const all = [...(await this.undone(subject, actions)), ...grouped(causes), ...grouped(facts), ...deeper];
    // During a release the partition or OnDelete is our hold, and not a cause that a user should remove.
    return all.length > 0 || RELEASE_KINDS.some((kind) => kind.isHeld(subject.object))
      ? all
      : heldBack(subject).map(dated);
  }

  /** What all the controllers of this object decide for it. */
  private async planOf(subject: Subject): Promise<Plan> {
    const { resource, object } = subject;
    const known = this.plans.get(nameOf(subject));
    if (known || inspectorOf(resource).byStatus) return known ?? {};
    const key = keyOf(object.metadata);
    const controllers = FEATURES.flatMap((feature) => feature.controllers ?? []).filter(
      ({ enabled }) => enabled?.(this.cluster.settings) ?? true,
    );
    const plans = await this.cluster.decide((context) =>
      controllers
        .filter((controller) => controller.for && sameResource(controller.for.source.resource, resource))
        .map((controller) => controller.plan(key, { ...context, failures: [] })),
    );
    const merged = mergeAll(plans);
    // One plan may serve every object of its kind, and then each action says whose it is.
    const isOwn = ({ eventsOn }: Action): boolean =>
      !eventsOn || !sameResource(eventsOn.resource, resource) || nameOf(eventsOn) === nameOf(subject);
    const plan = { ...merged, actions: merged.actions.filter(isOwn) };
    this.plans.set(nameOf(subject), plan);
    return plan;
  }

  /** `waits` are those of the object that asks. The pod's own controller may have more. */
  private async ofPod(pod: Pod, asker?: Subject, waits: readonly Wait[] = []): Promise<Cause[]> {
    const { cluster } = this;
    const subject = { resource: PODS, object: pod };
    const whole = cluster.whole<WholePod>(PODS, pod.metadata);
    if (!whole || this.visited.has(nameOf(subject))) return [];
    this.visited.add(nameOf(subject));
    const [owner] = await cluster.decide(({ view }) => ownerOf(view, pod));
    const byOwner = owner && nameOf(owner) !== (asker && nameOf(asker)) ? ((await this.planOf(owner)).waits ?? []) : [];
    const held = [...waits, ...byOwner].filter((wait) => isAbout(wait, pod) && !wait.reason.symptom);
    const node =
      podState(whole, undefined) &&
      (await cluster.decide(({ view }) => view.get(nodeSource, { name: pod.spec.nodeName ?? "" })));
    const found = podState(whole, node);
    const state = found ?? this.maturing(pod, owner);
    // Our own readiness gates are closed because of the wait, so they are not its cause.
    const isEffect = held.length > 0 && found?.ownGate;
    const roots = state && !isEffect ? [causeOf(subject, state, await this.keptFromNodes(pod))] : [];
    const since = pod.metadata.annotations?.[ANNOTATION.lifecycleTimestamp] ?? state?.since;
    const dependent = held.find(({ reason }) => reason !== WAITING_FOR_HOOK);
    const own = held.map((wait) =>
      causeOf(
        subject,
        { ...wait, since: wait === dependent ? (state?.since ?? since) : since },
        wait === dependent ? roots : [],
      ),
    );
    const facts = await cluster.decide((context) => POD_FACTS.flatMap((factsOf) => factsOf(whole, context)));
    return [...own, ...(dependent ? [] : roots), ...facts.map((fact) => causeOf(subject, fact))];
  }

  private async keptFromNodes(pod: Pod): Promise<Cause[]> {
    if (pod.spec.nodeName) return [];
    const facts = await this.cluster.decide(({ view }) =>
      INSPECTORS.flatMap((each) => each.unschedulable?.(pod, view) ?? []),
    );
    return facts.map((fact) => causeOf(fact.about, fact));
  }

  private maturing(pod: Pod, owner: Subject | undefined): Fact | undefined {
    const { spec } = (owner?.object ?? {}) as { readonly spec?: { readonly minReadySeconds?: number } };
    const at = availableAt(pod, spec?.minReadySeconds ?? 0) ?? 0;
    if (at <= this.cluster.now) return undefined;
    const message = `it is ready, and counts as available after minReadySeconds, at ${timestamp(at)}`;
    return { reason: MIN_READY, message, since: timestamp(readySince(pod) ?? 0) };
  }

  /** The causes in the object that a wait names. If the `unhealthy` pods are why a budget has no room, they move under it. */
  private async behind({ resource, object }: Subject, wait: Wait, unhealthy: Cause[]): Promise<Cause[]> {
    const { heldBy } = wait;
    const facts = await this.cluster.decide(({ view }) => inspectorOf(resource).behind?.(object, wait, view) ?? []);
    const [holder] = await this.cluster.decide(({ view }) =>
      heldBy ? lookUpSubject(view, heldBy.namespace, referenceTo(heldBy.resource, heldBy)) : [],
    );
    if (!holder) return facts.map((fact) => causeOf(fact.about, fact));
    return (await this.explain(holder)).map((cause) =>
      this.symptoms.has(cause.reason) ? { ...cause, because: [...cause.because, ...unhealthy.splice(0)] } : cause,
    );
  }

  private async waiting(subject: Subject, wait: Wait, because: readonly Cause[]): Promise<Cause> {
    if (wait.reason.symptom) this.symptoms.add(wait.reason.name);
    const announced = wait.event && (await this.lastEvent(subject, wait.reason.name))?.firstTimestamp;
    const [earliest] = because.flatMap(({ since }) => since ?? []).sort(compareText);
    return causeOf(subject, { ...wait, since: announced ?? earliest ?? this.lastWritten(subject) }, because);
  }

  /** Actions that are due. If the manager is at work they are gone in a moment; if not, something refuses them. */
  private async undone(subject: Subject, actions: readonly Action[]): Promise<Cause[]> {
    const sorts = [...new Map(actions.toReversed().map((action) => [action.type, action])).values()];
    const causes = [];
    for (const { type, what, subject: name, reason, writes } of sorts.slice(0, MOST_ACTIONS)) {
      const [write] = writes;
      const failure = type.failed ? await this.lastEvent(subject, type.failed) : undefined;
      const refusal = write && (await refusalOf(this.cluster, write));
      const since = failure?.firstTimestamp ?? this.lastWritten(subject);
      const { namespace } = (write?.verb === "create" ? write.object : write?.target)?.metadata ?? {};
      const [control] = await this.cluster.decide(({ view }) => refuserIn(view, namespace, refusal));
      const due = `it has yet to ${what} ${name}, because ${reason}${failure ? `; the last failure was: ${failure.message}` : ""}`;
      const fact = refusal
        ? { reason: REFUSED, message: `it cannot ${what} ${name}: ${refusal.message}` }
        : { reason: DUE, message: due };
      causes.push(causeOf(subject, { ...fact, since }, control ? await this.explain(control) : []));
    }
    return causes;
  }

  private lastEvent({ object }: Subject, reason: string): Promise<Event | undefined> {
    return this.cluster.decide(({ view }) => lastEvent(view, object, reason));
  }

  /** When anyone last wrote the object. */
  private lastWritten({ resource, object }: Subject): string {
    const { managedFields = [], creationTimestamp } = (this.cluster.whole(resource, object.metadata) ?? object)
      .metadata as Timed;
    return (
      managedFields
        .flatMap(({ time }) => time ?? [])
        .sort(compareText)
        .at(-1) ?? creationTimestamp
    );
  }
}
