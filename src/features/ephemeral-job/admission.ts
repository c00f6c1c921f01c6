import { type EphemeralJob, ephemeralJobKind, RUN_ANNOTATION } from "#api/ephemeral-job/schema";
import { CONTAINERS_FIELD, specProblems, withContainerDefaults } from "#api/ephemeral-job/validate";
import { objectsAt } from "#api/template-defaults";
import { jsonEqual } from "#kube/json";
import { sortedSet } from "#kube/lists";
import { annotated, isDnsLabel } from "#kube/objects";
import { forbidden, newProblems, type Problem, problemsOf } from "#kube/problem";
import { PODS } from "#kube/resource";
import { deniedTo } from "#runtime/admission/access-review";
import { type Findings, type ObjectChange, webhooksOf } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import type { View } from "#runtime/view";
import { checkTemplate } from "#workload/templates/admission";
import { mayRun, SUBRESOURCE, UNSUPPORTED } from "./targets.ts";

function defaults({ object, old }: ObjectChange<EphemeralJob>): EphemeralJob {
  const { template } = object.spec;
  const ephemeralContainers = jsonEqual(template, old?.spec.template)
    ? template.ephemeralContainers
    : template.ephemeralContainers.map(withContainerDefaults);
  const job = { ...object, spec: { ...object.spec, template: { ...template, ephemeralContainers } } };
  // `kubectl replace` drops the annotation, and must not stop a job by that.
  return !old || mayRun(old) ? annotated(job, { [RUN_ANNOTATION]: "true" }) : job;
}

/** Whether the write can put a container in a pod that would not have got it. Anyone who may edit a job may pause it. */
function asksForMore({ object, old }: ObjectChange<EphemeralJob>): boolean {
  if (!old || mayRun(object) !== mayRun(old)) return true;
  return !jsonEqual(object.spec, old.spec) && !jsonEqual(object.spec, { ...old.spec, paused: true });
}

function permissionProblems({ object: { metadata }, user }: ObjectChange<EphemeralJob>, view: View): Problem[] {
  const { namespace } = metadata;
  const why = `${user?.username} may not patch pods/${SUBRESOURCE} in namespace ${namespace}, and so may not run an EphemeralJob there`;
  return deniedTo(view, user, [{ verb: "patch", resource: PODS, subresource: SUBRESOURCE, namespace }]).map(() =>
    forbidden(CONTAINERS_FIELD, why),
  );
}

/** A PodTemplate cannot have ephemeral containers, so the server judges them as regular ones. Volumes are each pod's own. */
function checkContainers({ metadata: { namespace }, spec }: EphemeralJob, view: View): Findings {
  const containers = spec.template.ephemeralContainers.map(({ targetContainerName: _, ...container }) => container);
  const used = ["volumeMounts", "volumeDevices"].flatMap((path) => objectsAt(containers, path));
  const volumes = sortedSet(used.flatMap(({ name }) => (typeof name === "string" && isDnsLabel(name) ? name : []))).map(
    (name) => ({ name, persistentVolumeClaim: { claimName: name } }),
  );
  const template = { spec: { containers, volumes } };
  const { problems, warnings = [] } = checkTemplate(view, { namespace, field: "spec.template", template });
  const ours = (problem: Problem): Problem => ({
    ...problem,
    field: problem.field.replace("spec.template.spec.containers", CONTAINERS_FIELD),
  });
  return { problems: problems.map(ours), warnings: warnings.map(ours) };
}

function warningsOf({ object, old }: ObjectChange<EphemeralJob>): Problem[] {
  const edited = old && !jsonEqual(object.spec, old.spec);
  const ended = old?.status?.completionTime;
  return problemsOf(
    edited && ended && { field: "spec", message: "the job has ended, and does not run again; create a new one" },
    edited &&
      !ended &&
      !mayRun(object) && {
        field: "metadata.annotations",
        message: `the job adds no container until it has ${RUN_ANNOTATION}: "true"`,
      },
  );
}

function validate(change: ObjectChange<EphemeralJob>, { view, server }: Context): Findings {
  const { object, old } = change;
  if (!old && !server.ephemeralContainers) return { problems: [forbidden(CONTAINERS_FIELD, UNSUPPORTED)] };
  const own = newProblems(({ spec }) => specProblems(spec), object, old);
  const problems = own.length === 0 && asksForMore(change) ? permissionProblems(change, view) : own;
  if (problems.length > 0) return { problems };
  const checked = jsonEqual(object.spec.template, old?.spec.template) ? { problems } : checkContainers(object, view);
  return { ...checked, warnings: [...warningsOf(change), ...(checked.warnings ?? [])] };
}

export const EPHEMERAL_JOB_WEBHOOKS = webhooksOf(ephemeralJobKind, { defaults, validate });
