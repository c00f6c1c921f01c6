import { ROLLOUT_LABEL } from "#api/rollout/keys";
import type { UnitedDeployment } from "#api/united-deployment/schema";
import type { Change, Release } from "#features/rollout/commands";
import { rolloutHint } from "#features/rollout/hints";
import type { ReleaseTarget } from "#features/rollout/kinds/kind";
import { annotationOf, isInRelease } from "#features/rollout/markers";
import { subsetTemplateOf } from "#features/united-deployment/workload-kinds";
import { type Access, changeObject, retryingConflicts } from "#kube/client/change";
import { digest } from "#kube/hash";
import { annotated, type Container, type KubeObject, type PodSpec } from "#kube/objects";
import { mergePatch } from "#kube/patch";
import { resourceOf, UNITED_DEPLOYMENT } from "./kinds.ts";
import { managingRelease, readToChange, type Target, titleOf } from "./target.ts";

/** By container. `*` stands for every container that is not named. */
export type Images = ReadonlyMap<string, string>;

export function podSpecOf({ type }: Target, workload: KubeObject): PodSpec | undefined {
  if (type !== UNITED_DEPLOYMENT) return (workload as ReleaseTarget).spec.template.spec;
  return subsetTemplateOf((workload as UnitedDeployment).spec.template)?.template.spec.template.spec;
}

function withPodSpec({ type }: Target, workload: KubeObject, spec: Partial<PodSpec>): KubeObject {
  const pods = { spec: { template: { spec } } };
  const key =
    type === UNITED_DEPLOYMENT && subsetTemplateOf((workload as UnitedDeployment).spec.template)?.subsetKind.key;
  return mergePatch(workload, key ? { spec: { template: { [key]: pods } } } : pods);
}

export function containersIn(spec: PodSpec | undefined): Container[] {
  return [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])];
}

/** Under the same rollout-id, a new template would go out with no steps. */
function asNewRelease(workload: KubeObject): KubeObject {
  const { uid, resourceVersion } = workload.metadata;
  return annotationOf(workload, ROLLOUT_LABEL.rolloutId)
    ? annotated(workload, { [ROLLOUT_LABEL.rolloutId]: digest([uid, resourceVersion]) })
    : workload;
}

function aboutRelease({ dryRun }: Access, { rollout, kind, workload }: Release, stored: KubeObject): string {
  const staged = dryRun === "client" ? !kind.exemption?.(stored as ReleaseTarget, workload) : isInRelease(stored);
  const [before, after] = [workload, stored].map((each) => annotationOf(each, ROLLOUT_LABEL.rolloutId));
  const id = before === after ? "" : `, under the new rollout-id ${after}`;
  return staged
    ? ` Rollout ${rollout.metadata.name} releases it${id}; follow that with ${rolloutHint("status", rollout)}.`
    : ` This starts no release of Rollout ${rollout.metadata.name}.`;
}

/** Changes all of the containers or, if a name is unknown, none. */
export function setImage(access: Access, target: Target, images: Images): Promise<Change> {
  return retryingConflicts(async () => {
    const [resource, before] = [resourceOf(target.type), await readToChange(access, target)];
    const spec = podSpecOf(target, before);
    const names = containersIn(spec).map(({ name }) => name);
    const unknown = [...images.keys()].filter((name) => name !== "*" && !names.includes(name));
    if (unknown.length > 0)
      throw new Error(`${titleOf(target)} has no container ${unknown.join(", ")}; it has ${names.join(", ")}`);
    const imageFor = ({ name, image }: Container): string | undefined => images.get(name) ?? images.get("*") ?? image;
    const changes = containersIn(spec).flatMap((each) =>
      imageFor(each) === each.image ? [] : [`${each.name}=${imageFor(each)}`],
    );
    if (!spec || changes.length === 0)
      return { resource, object: before, changed: false, warnings: [], message: `${titleOf(target)} is unchanged.` };

    const updated = (container: Container): Container => ({ ...container, image: imageFor(container) });
    const edited = withPodSpec(target, before, {
      containers: spec.containers.map(updated),
      ...(spec.initContainers && { initContainers: spec.initContainers.map(updated) }),
    });
    const release = await managingRelease(access, target, before);
    const after = release ? asNewRelease(edited) : edited;
    const written = await changeObject(access, resource, { before, after }, "trimtab-set");
    const paused = target.type.counts?.(written.object).paused ? " Its update is paused." : "";
    const next = release ? aboutRelease(access, release, written.object) : paused;
    return { ...written, resource, message: `${titleOf(target)} has ${changes.join(", ")}.${next}` };
  });
}
