/** Follows an object's waits, as its own controller decides them now, down to their root causes. */

import { NODE_IMAGES } from "../../api/images/kind.ts";
import type { NodeImage } from "../../api/images/node-image.ts";
import type { ImagePullJob } from "../../api/images/schema.ts";
import { ANNOTATION } from "../../api/keys.ts";
import { isInRelease } from "../../features/rollout/markers.ts";
import { compareText } from "../../kube/json.ts";
import { keyOf, timestamp } from "../../kube/meta.ts";
import { NODES, PODS, sameResource } from "../../kube/resource.ts";
import type { Event, KubeObject, WholePod } from "../../kube/types.ts";
import { FEATURES } from "../../manager/features.ts";
import type { Action, Plan, Wait } from "../../runtime/plan.ts";
import { source } from "../../runtime/source.ts";
import { availableAt, readySince } from "../../workload/pod/availability.ts";
import { type Pod, slimPod } from "../../workload/pod/pod.ts";
import { lastEvent } from "../../workload/status/last-event.ts";
import type { ClusterCopy } from "../cluster/cluster-copy.ts";
import { type Cause, causeOf, type Fact, grouped, nameOf, type Subject } from "./cause.ts";
import { podState } from "./pod-state.ts";
import { refusalOf } from "./refusals.ts";
import { dependenciesOf, ownerOf, podsOf, refuserIn, subjectNamed } from "./relations.ts";
import { heldBack, pullFacts, statusFacts } from "./status-facts.ts";

const nodeSource = source(NODES);
/** Waits that end when pods, or other objects, get well. */
const DEPENDENT =
  /Limited$|^(MaxUnavailable|Exhausted|WaitingInOrder|StepUpgrade|StepUnhealthy|BatchNotReady|RunPostponed|SubsetUnschedulable|ReplacementPending|NoReadyPod)$/;
const MOST_ACTIONS = 3;

type Timed = KubeObject["metadata"] & { readonly managedFields?: readonly { readonly time?: string }[] };

const isAbout = ({ subject }: Wait, { metadata }: KubeObject): boolean =>
  subject === metadata.name || subject === keyOf(metadata);

/** Another object's wait for pods that have been named already adds nothing. */
const saysSomething = ({ reason, because }: Cause): boolean => because.length > 0 || !DEPENDENT.test(reason);

export class CauseFinder {
  private readonly visited = new Set<string>();
  private readonly plans = new Map<string, Plan>();

  constructor(private readonly cluster: ClusterCopy) {}

  /** Each object is explained once, where it is first met. */
  async explain(subject: Subject): Promise<Cause[]> {
    if (sameResource(subject.resource, PODS)) return this.ofPod(slimPod(subject.object as WholePod));
    if (this.visited.has(nameOf(subject))) return [];
    this.visited.add(nameOf(subject));
    const { cluster } = this;
    const { waits = [], actions = [] } = await this.planOf(subject);
    const pods = await cluster.decide((context) => podsOf(subject, context));
    const names = new Set(pods.flatMap(({ metadata }) => [metadata.name, keyOf(metadata)]));
    const isOwn = ({ reason, subject: about = "", heldBy }: Wait): boolean =>
      DEPENDENT.test(reason) || heldBy !== undefined || !names.has(about);
    const own = waits.filter(isOwn);
    const below: Cause[] = [];
    for (const pod of pods)
      below.push(
        ...(await this.ofPod(
          pod,
          subject,
          waits.filter((wait) => !isOwn(wait)),
        )),
      );
    const deeper = grouped(below);
    const causes: Cause[] = [];
    for (const wait of own.filter(({ reason }) => !DEPENDENT.test(reason)))
      causes.push(await this.waiting(subject, wait, await this.behind(subject, wait, deeper)));
    for (const other of await cluster.decide((context) => dependenciesOf(subject, context)))
      deeper.push(...(await this.explain(other)).filter(saysSomething));
    for (const wait of own.filter(({ reason }) => DEPENDENT.test(reason)))
      causes.unshift(await this.waiting(subject, wait, deeper.splice(0)));
    const dated = (fact: Fact): Cause => causeOf(subject, { ...fact, since: fact.since ?? this.lastWritten(subject) });
    const facts = [...statusFacts(subject), ...(await this.failedPulls(subject))].map(dated);
    const all = [...(await this.undone(subject, actions)), ...grouped(causes), ...grouped(facts), ...deeper];
    // In a release the partition or OnDelete is our hold, and no cause that a user should remove.
    return all.length > 0 || isInRelease(subject.object) ? all : heldBack(subject.object as object).map(dated);
  }

  /** What all the controllers of this object decide for it. */
  private async planOf(subject: Subject): Promise<Plan> {
    const { resource, object } = subject;
    const known = this.plans.get(nameOf(subject));
    if (known) return known;
    const key = keyOf(object.metadata);
    const controllers = FEATURES.flatMap((feature) => feature.controllers ?? []).filter(
      ({ enabled }) => enabled?.(this.cluster.settings) ?? true,
    );
    const plans = await this.cluster.decide((context) =>
      controllers
        .filter(({ triggers: [main] }) => main && sameResource(main.source.resource, resource))
        .map((controller) => controller.plan(key, { ...context, failures: [] })),
    );
    const plan = {
      waits: plans.flatMap(({ waits = [] }) => waits),
      actions: plans.flatMap(({ actions = [] }) => actions),
    };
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
    const held = [...waits, ...byOwner].filter((wait) => isAbout(wait, pod) && !DEPENDENT.test(wait.reason));
    const node =
      podState(whole, undefined) &&
      (await cluster.decide(({ view }) => view.get(nodeSource, { name: pod.spec.nodeName ?? "" })));
    const state = podState(whole, node) ?? this.maturing(pod, owner);
    // Our own gates are closed because of the wait, not the other way round.
    const isEffect =
      held.length > 0 &&
      /^(UpdateGate|ReadinessGate)$/.test(state?.reason ?? "") &&
      /InPlaceUpdateReady|KruisePodReady/.test(state?.message ?? "");
    const roots = state && !isEffect ? [causeOf(subject, state)] : [];
    const since = pod.metadata.annotations?.[ANNOTATION.lifecycleTimestamp] ?? state?.since;
    const dependent = held.find(({ reason }) => reason !== "WaitingForHook");
    const own = held.map((wait) =>
      causeOf(
        subject,
        { ...wait, since: wait === dependent ? (state?.since ?? since) : since },
        wait === dependent ? roots : [],
      ),
    );
    return dependent ? own : [...own, ...roots];
  }

  private maturing(pod: Pod, owner: Subject | undefined): Fact | undefined {
    const { spec } = (owner?.object ?? {}) as { readonly spec?: { readonly minReadySeconds?: number } };
    const at = availableAt(pod, spec?.minReadySeconds ?? 0) ?? 0;
    if (at <= this.cluster.now) return undefined;
    const message = `it is ready, and counts as available after minReadySeconds, at ${timestamp(at)}`;
    return { reason: "MinReadySeconds", message, since: timestamp(readySince(pod) ?? 0) };
  }

  /** The causes in the object that a wait names. It takes over `ailing`, if those pods are why a budget has no room. */
  private async behind(
    { resource, object }: Subject,
    { reason, subject: name, heldBy }: Wait,
    ailing: Cause[],
  ): Promise<Cause[]> {
    if (reason === "Pulling" && resource.kind === "ImagePullJob")
      return this.pullsOn([name ?? ""], object as ImagePullJob);
    const job = reason === "Pulling" ? { kind: "ImagePullJob", namespace: object.metadata.namespace, name } : undefined;
    const other = heldBy ?? job;
    const [named] = await this.cluster.decide(({ view }) =>
      other ? subjectNamed(view, other.kind, other.namespace, other.name) : [],
    );
    const causes = named ? await this.explain(named) : [];
    return causes.map((cause) =>
      cause.reason === "Exhausted" ? { ...cause, because: [...cause.because, ...ailing.splice(0)] } : cause,
    );
  }

  private async pullsOn(nodes: readonly string[], job: ImagePullJob): Promise<Cause[]> {
    const found = await this.cluster.decide(({ view }) =>
      nodes.flatMap((name) => subjectNamed(view, NODE_IMAGES.kind, undefined, name)),
    );
    return found.flatMap((node) => pullFacts(node.object as NodeImage, job).map((fact) => causeOf(node, fact)));
  }

  private async failedPulls({ resource, object }: Subject): Promise<Fact[]> {
    const job = object as ImagePullJob;
    const failed = resource.kind === "ImagePullJob" ? (job.status?.failedNodes ?? []) : [];
    const details = await this.pullsOn(failed, job);
    const message = `the pull failed on ${failed.length} nodes: ${job.status?.message}`;
    return details.length > 0 || failed.length === 0
      ? details
      : [{ reason: "PullFailed", message, since: job.status?.completionTime }];
  }

  private async waiting(subject: Subject, wait: Wait, because: readonly Cause[]): Promise<Cause> {
    const announced = wait.event && (await this.lastEvent(subject, wait.reason))?.firstTimestamp;
    const [earliest] = because.flatMap(({ since }) => since ?? []).sort(compareText);
    return causeOf(subject, { ...wait, since: announced ?? earliest ?? this.lastWritten(subject) }, because);
  }

  /** Actions that are due. If the manager is at work they are gone in a moment; if not, something refuses them. */
  private async undone(subject: Subject, actions: readonly Action[]): Promise<Cause[]> {
    const sorts = [...new Map(actions.toReversed().map((action) => [action.what, action])).values()];
    const causes = [];
    for (const {
      what,
      subject: name,
      reason,
      writes: [write],
      events,
    } of sorts.slice(0, MOST_ACTIONS)) {
      const failure = events?.failed ? await this.lastEvent(subject, events.failed) : undefined;
      const refusal = write && (await refusalOf(this.cluster, write));
      const since = failure?.firstTimestamp ?? this.lastWritten(subject);
      const { namespace } = (write?.verb === "create" ? write.object : write?.target)?.metadata ?? {};
      const [control] = await this.cluster.decide(({ view }) => refuserIn(view, namespace, refusal));
      const due = `it has yet to ${what} ${name}, because ${reason}${failure ? `; the last failure was: ${failure.message}` : ""}`;
      const fact = refusal
        ? { reason: "Refused", message: `it cannot ${what} ${name}: ${refusal.message}` }
        : { reason: "Due", message: due };
      causes.push(causeOf(subject, { ...fact, since }, control ? await this.explain(control) : []));
    }
    return causes;
  }

  private lastEvent({ object }: Subject, reason: string): Promise<Event | undefined> {
    return this.cluster.decide(({ view }) => lastEvent(view, object, reason));
  }

  /** The object has stood as it is since then. */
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
