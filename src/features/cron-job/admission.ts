import {
  broadcastProblems,
  jobNameProblems,
  restartPolicyProblems,
  withBroadcastDefaults,
} from "#api/broadcast-job/validate";
import type { AdvancedCronJob, CronSpec, CronTemplate } from "#api/cron-job/schema";
import { listJobProblems, withPullDefaults } from "#api/images/validate";
import { compact, isObject, jsonEqual } from "#kube/json";
import type { PodTemplate } from "#kube/objects";
import type { Problem } from "#kube/problem";
import { forbidden, ifNegative, invalid, newProblems, problemsOf, required, unlessOneOf } from "#kube/problem";
import type { Findings, KindRules, ObjectChange } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { LONGEST_LABEL_VALUE, nameLengthProblems } from "#workload/pod/names";
import { checkTemplate, defaultTemplate } from "#workload/templates/admission";
import { meaningOf } from "#workload/templates/canonical-form";
import { kindsIn } from "./children.ts";
import { HISTORY_LIMITS } from "./plan.ts";
import { parseSchedule } from "./schedule.ts";

const IMAGES = "spec.template.imageListPullJobTemplate.spec";
const LONGEST_PULL = 86_400;
/** A child's name ends in a dash and ten digits. */
const TIME_SUFFIX = 11;

/** The template of a child that runs pods. */
function podRunner(
  template: CronTemplate | undefined,
): { field: "jobTemplate" | "broadcastJobTemplate"; pod?: PodTemplate } | undefined {
  const field = (["jobTemplate", "broadcastJobTemplate"] as const).find((name) => template?.[name]);
  const pod = field && template?.[field]?.spec?.template;
  return field && { field, pod: isObject(pod) ? pod : undefined };
}

function withTemplateDefaults(template: CronTemplate, old: CronTemplate | undefined, { gates }: Context): CronTemplate {
  const images = template.imageListPullJobTemplate;
  if (images?.spec && !images.spec.completionPolicy?.type) {
    const filled = withPullDefaults({ completionPolicy: {}, ...images.spec });
    const spec = { ...filled, imagePullPolicy: filled.imagePullPolicy || "IfNotPresent" };
    return { ...template, imageListPullJobTemplate: { ...images, spec } };
  }
  const { field, pod } = podRunner(template) ?? {};
  if (!field || !pod) return template;
  const spec = { ...template[field]?.spec, template: defaultTemplate(pod, podRunner(old)?.pod, gates) };
  return { ...template, [field]: { ...template[field], spec } };
}

function defaults({ object, old }: ObjectChange<AdvancedCronJob>, context: Context): AdvancedCronJob {
  const { spec } = object;
  return {
    ...object,
    spec: {
      ...spec,
      paused: spec.paused ?? false,
      concurrencyPolicy: spec.concurrencyPolicy || (spec.template.imageListPullJobTemplate ? "Replace" : "Allow"),
      successfulJobsHistoryLimit: spec.successfulJobsHistoryLimit ?? HISTORY_LIMITS.successful,
      failedJobsHistoryLimit: spec.failedJobsHistoryLimit ?? HISTORY_LIMITS.failed,
      template: withTemplateDefaults(spec.template, old?.spec.template, context),
    },
  };
}

function imageProblems(
  { template: { imageListPullJobTemplate: images }, concurrencyPolicy }: CronSpec,
  { gates }: Context,
): Problem[] {
  if (!images?.spec) return images ? [required(IMAGES)] : [];
  const { type, activeDeadlineSeconds = 0, ttlSecondsAfterFinished } = images.spec.completionPolicy ?? {};
  const policy = `${IMAGES}.completionPolicy`;
  return problemsOf(
    !gates.ImagePullJobGate && forbidden("spec.template.imageListPullJobTemplate", "the ImagePullJobGate gate is off"),
    unlessOneOf("spec.concurrencyPolicy", concurrencyPolicy, ["Replace", "Forbid"]),
    type === "Never" && unlessOneOf(`${policy}.type`, type, ["Always"]),
    ttlSecondsAfterFinished !== undefined &&
      forbidden(`${policy}.ttlSecondsAfterFinished`, "the history limits decide when a child goes"),
    activeDeadlineSeconds > LONGEST_PULL &&
      invalid(`${policy}.activeDeadlineSeconds`, activeDeadlineSeconds, `must be at most ${LONGEST_PULL}`),
    listJobProblems({ completionPolicy: {}, ...images.spec }, IMAGES),
  );
}

/** Refused even if the stored object has the fault: v1alpha1 shows no image template, so its write would erase one. */
function choiceProblems(template: CronTemplate): Problem[] {
  const one = "exactly one of jobTemplate, broadcastJobTemplate and, in v1beta1, imageListPullJobTemplate";
  const count = kindsIn(template).length;
  if (count === 1) return [];
  return [count === 0 ? required("spec.template", one) : forbidden("spec.template", `it takes ${one}`)];
}

/** A job puts its name in a label of its pods, unless it has a selector of its own, and an indexed one in their host names. */
function nameProblems({ metadata: { name }, spec: { template } }: AdvancedCronJob): Problem[] {
  const { manualSelector, completionMode, completions } = template.jobTemplate?.spec ?? {};
  const indexed = completionMode === "Indexed" && typeof completions === "number" && completions > 0;
  const labelled = podRunner(template) && manualSelector !== true;
  const longest = LONGEST_LABEL_VALUE - TIME_SUFFIX - (indexed ? `-${completions - 1}`.length : 0);
  const why = `to fit in the ${indexed ? "host names" : "labels"} of its children's pods`;
  const long = indexed || labelled ? nameLengthProblems(name, longest, why) : [];
  return long.length > 0 ? long : jobNameProblems(name);
}

function ownProblems({ spec }: AdvancedCronJob, context: Context): Problem[] {
  const schedule = parseSchedule(spec);
  return [
    ...(typeof schedule === "function" ? [] : [schedule]),
    ...(["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"] as const).flatMap((name) =>
      ifNegative(`spec.${name}`, spec[name]),
    ),
    ...imageProblems(spec, context),
  ];
}

/** Without the empty objects and nulls that typed clients write and others leave out. */
function pruned(value: unknown): unknown {
  if (!isObject(value)) return value ?? undefined;
  return compact(Object.fromEntries(Object.entries(value).map(([key, each]) => [key, pruned(each)])));
}

function immutableProblems(template: CronTemplate, old: CronTemplate): Problem[] {
  const [kind, was] = [template, old].map((each) => kindsIn(each)[0]?.field);
  if (kind && was && kind !== was) return [forbidden("spec.template", `it cannot change from ${was} to ${kind}`)];
  const [now, before] = [template, old].map((each) => {
    const { field, pod } = podRunner(each) ?? {};
    const { metadata, spec } = (field && each[field]) ?? {};
    // OpenKruise drops the metadata of a broadcast template, so a difference there is no change of the template.
    const fixed = field === "jobTemplate" || pruned(old.broadcastJobTemplate?.metadata) ? metadata : undefined;
    return pruned({ metadata: fixed, spec: { ...spec, template: pod && meaningOf(pod).text } });
  });
  return !kind || !was || jsonEqual(now, before) ? [] : [forbidden(`spec.template.${kind}`, "it cannot be changed")];
}

function podFindings({ object: { metadata, spec }, old }: ObjectChange<AdvancedCronJob>, { view }: Context): Findings {
  const runner = podRunner(spec.template);
  if (!runner || podRunner(old?.spec.template)) return { problems: [] };
  const path = `spec.template.${runner.field}.spec`;
  if (!runner.pod) return { problems: [required(`${path}.template`)] };
  const checked = checkTemplate(view, {
    namespace: metadata.namespace,
    field: `${path}.template`,
    template: runner.pod,
  });
  const broadcast = spec.template.broadcastJobTemplate?.spec;
  const doomed = (
    broadcast
      ? broadcastProblems(withBroadcastDefaults(broadcast), path)
      : restartPolicyProblems(runner.pod, `${path}.template`)
  ).map(({ field, message }) => ({ field, message: `no child can be created: ${message}` }));
  return { problems: checked.problems, warnings: [...doomed, ...(checked.warnings ?? [])] };
}

function idleWarnings({ spec }: AdvancedCronJob, { now }: Context): Problem[] {
  const schedule = parseSchedule(spec);
  const never = typeof schedule === "function" && schedule(now, now) === undefined;
  return problemsOf(
    never && { field: "spec.schedule", message: "no such date occurs, so nothing will run" },
    spec.startingDeadlineSeconds === 0 && {
      field: "spec.startingDeadlineSeconds",
      message: "at 0 every run is late, so nothing will run",
    },
  );
}

function validate(change: ObjectChange<AdvancedCronJob>, context: Context): Findings {
  const { object, old } = change;
  const pods = podFindings(change, context);
  return {
    problems: [
      ...(old ? [] : nameProblems(object)),
      ...choiceProblems(object.spec.template),
      ...newProblems((each) => ownProblems(each, context), object, old),
      ...(old ? immutableProblems(object.spec.template, old.spec.template) : []),
      ...pods.problems,
    ],
    warnings: [...idleWarnings(object, context), ...(pods.warnings ?? [])],
  };
}

export const cronJobRules: KindRules<AdvancedCronJob> = { defaults, validate };
