import { type GateName, ifGateOff } from "#api/gates";
import { betaOnlyPart } from "#api/statefulset/convert";
import { withSpecDefaults } from "#api/statefulset/defaults";
import { WantedOrdinals } from "#api/statefulset/ordinals";
import type { AdvancedStatefulSet } from "#api/statefulset/schema";
import { immutableProblems, ROLLING, specProblems } from "#api/statefulset/validate";
import { lifecycleWarnings } from "#api/workload";
import { isList, jsonEqual } from "#kube/json";
import { type ClaimTemplate, isDnsLabel, type PodTemplate } from "#kube/objects";
import { invalid, newProblems, noEffect, type Problem, problemsOf } from "#kube/problem";
import type { Findings, KindRules, ObjectChange } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { preDownloadWarnings } from "#workload/in-place/pre-download";
import { LONGEST_LABEL_VALUE, nameLengthProblems } from "#workload/pod/names";
import type { TemplateCheck } from "#workload/templates/admission";
import { checkTemplate, defaultTemplates, longRunningProblems, unlessInPlace } from "#workload/templates/admission";
import { claimTemplateProblems, claimVolumes } from "#workload/templates/claim-templates";
import { expansionProblems } from "./claim-admission.ts";
import { expandsClaims } from "./policy.ts";

/** With a dash and a hash of ten characters, a longer name does not fit in a label. */
const LONGEST_IN_REVISION = 52;
/** A pod's name is the set's, a dash and an ordinal, and is also its host name. */
const LONGEST_NAME = LONGEST_LABEL_VALUE - 2;

function defaults(
  { object, old, version }: ObjectChange<AdvancedStatefulSet>,
  { gates }: Context,
): AdvancedStatefulSet {
  // Keep the fields that v1alpha1 cannot show, even if `kubectl replace` dropped the annotation that carries them.
  const unseen = version === "v1alpha1" && old ? betaOnlyPart(old.spec) : undefined;
  const spec = withSpecDefaults({ ...unseen, ...object.spec }, gates);
  return { ...object, spec: { ...spec, ...defaultTemplates(spec, old?.spec, gates) } };
}

function nameProblems(name: string): Problem[] {
  const why = "because pods take their host names from it";
  const long = nameLengthProblems(name, LONGEST_NAME, why);
  return long.length > 0 || isDnsLabel(name) ? long : [invalid("metadata.name", name, `must be a DNS label, ${why}`)];
}

const ownProblems = ({ spec }: AdvancedStatefulSet): Problem[] => [...specProblems(spec), ...longRunningProblems(spec)];

/** A name that leaves room for some ordinals may leave none for the highest. */
function nameWarnings({ metadata: { name }, spec }: AdvancedStatefulSet, { gates }: Context): Problem[] {
  if (name.length <= LONGEST_IN_REVISION) return [];
  const unfit = name.length > LONGEST_NAME ? 0 : 10 ** (LONGEST_NAME + 1 - name.length);
  const message =
    (new WantedOrdinals(spec, gates).highest ?? -1) >= unfit
      ? `pods with ordinals from ${unfit} cannot be created: their host names would pass ${LONGEST_LABEL_VALUE} characters`
      : `it is longer than ${LONGEST_IN_REVISION} characters, so pods' revision labels may hold only the hash`;
  return [{ field: "metadata.name", message }];
}

function inPlaceOnlyProblems(
  { object: { spec }, old }: ObjectChange<AdvancedStatefulSet>,
  context: Context,
): Problem[] {
  if (!old?.spec.template.spec?.containers || spec.updateStrategy?.rollingUpdate?.podUpdatePolicy !== "InPlaceOnly")
    return [];
  return unlessInPlace(old.spec.template, spec.template, "only images and metadata may change", context.server);
}

/** A claim displaces a volume of its name. It takes that volume's index, so that messages keep the user's indexes. */
function asMounted(
  template: PodTemplate,
  claims: readonly ClaimTemplate[] = [],
): Pick<TemplateCheck, "template" | "claims"> {
  const own = template.spec?.volumes;
  if (!isList(own)) return { template, claims };
  const displacing = claimVolumes(claims, "pod");
  const volumes = own.map((volume) => displacing.find(({ name }) => name === volume?.name) ?? volume);
  return {
    template: { ...template, spec: { ...template.spec, volumes } },
    claims: claims.filter(({ metadata }) => !own.some((volume) => volume?.name === metadata.name)),
  };
}

function templateFindings(change: ObjectChange<AdvancedStatefulSet>, context: Context): Findings {
  const { view, gates } = context;
  const { object, old } = change;
  const { template, volumeClaimTemplates: claims } = object.spec;
  if (old && jsonEqual([template, claims], [old.spec.template, old.spec.volumeClaimTemplates])) return { problems: [] };
  const unnamed = claimTemplateProblems("spec.volumeClaimTemplates", claims);
  if (unnamed.length > 0) return { problems: unnamed };
  const checked = checkTemplate(view, {
    namespace: object.metadata.namespace,
    field: "spec.template",
    ...asMounted(template, claims),
  });
  if (checked.problems.length > 0) return checked;
  const expansion = old && expandsClaims(object, gates) ? expansionProblems(object.spec, old.spec, view) : [];
  return { ...checked, problems: [...inPlaceOnlyProblems(change, context), ...expansion] };
}

/** Values that are accepted, but will not do what they seem to. */
function warningsOf({ metadata, spec }: AdvancedStatefulSet, { gates }: Context): Problem[] {
  const gated = (field: string, isSet: unknown, gate: GateName): Problem[] => ifGateOff(field, isSet, gate, gates);
  const retention = Object.values(spec.persistentVolumeClaimRetentionPolicy ?? {});
  const inPlace = Object.keys(spec.updateStrategy?.rollingUpdate?.inPlaceUpdateStrategy ?? {});
  const pulls = "PreDownloadImageForInPlaceUpdate";
  return problemsOf(
    lifecycleWarnings(spec.lifecycle),
    noEffect(
      "spec.scaleStrategy.maxUnavailable",
      spec.scaleStrategy?.maxUnavailable && spec.podManagementPolicy !== "Parallel",
      "it needs podManagementPolicy Parallel",
    ),
    gated("spec.ordinals.start", spec.ordinals?.start, "StatefulSetStartOrdinal"),
    gated("spec.persistentVolumeClaimRetentionPolicy", retention.includes("Delete"), "StatefulSetAutoDeletePVC"),
    gated(
      "spec.volumeClaimUpdateStrategy.type",
      spec.volumeClaimUpdateStrategy?.type === "OnPodRollingUpdate",
      "StatefulSetAutoResizePVCGate",
    ),
    inPlace.flatMap((key) =>
      gated(`${ROLLING}.inPlaceUpdateStrategy.${key}`, key.startsWith("imagePreDownload"), pulls),
    ),
    preDownloadWarnings(metadata, pulls, gates),
  );
}

function validate(change: ObjectChange<AdvancedStatefulSet>, context: Context): Findings {
  const { object, old } = change;
  const template = templateFindings(change, context);
  return {
    problems: [
      ...(old ? [] : nameProblems(object.metadata.name)),
      ...newProblems(ownProblems, object, old),
      ...(old ? immutableProblems(object.spec, old.spec) : []),
      ...template.problems,
    ],
    warnings: [...nameWarnings(object, context), ...warningsOf(object, context), ...(template.warnings ?? [])],
  };
}

export const statefulSetRules: KindRules<AdvancedStatefulSet> = { defaults, validate };
