/** Admission of pod templates. The API server judges them, through a dry run; we only map its field paths back. */

import type { Gates } from "#api/gates";
import { withClaimDefaults, withTemplateDefaults } from "#api/template-defaults";
import type { Server } from "#kube/client/discovery";
import type { ApiResponse } from "#kube/client/transport";
import { ApiError } from "#kube/errors";
import { isList, isObject, jsonEqual } from "#kube/json";
import type { ClaimTemplate, KubeObject, LabelSelector, PodTemplate } from "#kube/objects";
import { forbidden, invalid, type Problem, problemsOf, required, unlessOneOf } from "#kube/problem";
import { POD_TEMPLATES, pathOf } from "#kube/resource";
import { matches, nonEmptySelectorProblems } from "#kube/selector";
import type { Findings, ObjectChange } from "#runtime/admission/webhook";
import { allow } from "#runtime/permissions";
import { askOne, type View } from "#runtime/view";
import { sidecarObstacle } from "../in-place/native-sidecars.ts";
import { compareTemplates } from "../in-place/verdict.ts";
import { meaningOf } from "./canonical-form.ts";
import { claimVolumes } from "./claim-templates.ts";

export const TEMPLATE_CHECK_PERMISSION = allow(POD_TEMPLATES, ["create"]);

/** Defaults are written only into a template that changed, so that an unrelated edit cannot start a rollout. */
export function defaultTemplate(template: PodTemplate, old: PodTemplate | undefined, gates: Gates): PodTemplate {
  if (gates.TemplateNoDefaults || jsonEqual(template, old)) return template;
  const defaulted = withTemplateDefaults(template, {
    pullPolicy: true,
    hostPorts: gates.DefaultHostNetworkHostPortsInPodTemplates,
  });
  return old && meaningOf(defaulted).text === meaningOf(old).text ? old : defaulted;
}

type Templates = { readonly template: PodTemplate; readonly volumeClaimTemplates?: readonly ClaimTemplate[] };

/** `defaultTemplate`, and the same for the claim templates. */
export function defaultTemplates(
  { template, volumeClaimTemplates: claims }: Templates,
  old: Templates | undefined,
  gates: Gates,
): Templates {
  const kept = !isList(claims) || gates.TemplateNoDefaults || jsonEqual(claims, old?.volumeClaimTemplates);
  return {
    template: defaultTemplate(template, old?.template, gates),
    volumeClaimTemplates: kept ? claims : withClaimDefaults(claims),
  };
}

export interface TemplateCheck {
  readonly namespace?: string;
  /** Where the template is in the object, such as `spec.template`. */
  readonly field: string;
  readonly template: PodTemplate;
  /** Pods get a volume for each, so containers may mount them. */
  readonly claims?: readonly ClaimTemplate[];
}

/** For a value of the wrong type the server gives no causes, only its decoder's message. */
function decodingProblem(field: string, message: string): Problem {
  const [, found, path, type] =
    /cannot unmarshal (.+?) into Go struct field \w*\.template\.?(\S*) of type (\S+)/.exec(message) ?? [];
  if (found === undefined) return { field, message: message.replace(/^.*?cannot be handled as a PodTemplate: /, "") };
  return {
    field: path ? `${field}.${path}` : field,
    message: `Invalid value: got ${found}, but must be of type ${type}`,
  };
}

/** Why the server refused a dry run. `ours` maps its field paths into `field`. A failure of any other kind only warns. */
export function dryRunRefusal({ code, body }: ApiResponse, field: string, ours: (path: string) => string): Findings {
  const { status, message } = new ApiError(code, body);
  if (code !== 400 && code !== 422)
    return { problems: [], warnings: [{ field, message: `could not be checked: ${message}` }] };
  const causes = status.details?.causes?.length ? status.details.causes : [{ field: undefined, message }];
  return {
    problems: causes.map((cause) => ({
      field: cause.field ? ours(cause.field) : field,
      message: cause.message ?? "Invalid value",
    })),
  };
}

export function checkTemplate(view: View, { namespace, field, template, claims = [] }: TemplateCheck): Findings {
  if (!isObject(template.spec)) return { problems: [required(`${field}.spec`)] };
  const { volumes = [] } = template.spec;
  // Ours go last here, so that the indexes in messages are the user's.
  const spec = Array.isArray(volumes ?? [])
    ? { ...template.spec, volumes: [...(volumes ?? []), ...claimVolumes(claims, "pod")] }
    : template.spec;
  const response = askOne(view, {
    method: "POST",
    path: pathOf(POD_TEMPLATES, { namespace }),
    query: { dryRun: "All" },
    body: { metadata: { generateName: "trimtab-check-" }, template: { ...template, spec } },
  });
  const ours = (path: string): string =>
    field + path.replace(/^template(?=\.(labels|annotations))/, "template.metadata").replace(/^template/, "");
  const warnings = (response.warnings ?? []).map((text) => {
    const [, unknown] = /^unknown field "(.*)"$/.exec(text) ?? [];
    const [, path = "", message = text] = /^(template\.\S+): (.*)$/.exec(text) ?? [];
    return unknown
      ? { field: ours(unknown), message: "this cluster does not know the field, and ignores it" }
      : { field: ours(path), message };
  });
  if (response.code < 300) return { problems: [], warnings };
  if (response.code === 400) return { problems: [decodingProblem(field, new ApiError(400, response.body).message)] };
  return { warnings, ...dryRunRefusal(response, field, ours) };
}

/** Checks `spec.template`, unless this write leaves it as it is. */
export function checkChangedTemplate(
  view: View,
  { object, old }: ObjectChange<KubeObject & { readonly spec: { readonly template: PodTemplate } }>,
): Findings {
  const { template } = object.spec;
  return jsonEqual(template, old?.spec.template)
    ? { problems: [] }
    : checkTemplate(view, { namespace: object.metadata.namespace, field: "spec.template", template });
}

/** What every workload of long-running pods requires of its selector and template, beyond a valid pod. */
export function longRunningProblems({
  selector,
  template,
}: {
  selector: LabelSelector;
  template: PodTemplate;
}): Problem[] {
  const labels = template.metadata?.labels;
  const malformed = nonEmptySelectorProblems("spec.selector", selector);
  const spec: Partial<PodTemplate["spec"]> = template.spec ?? {};
  return problemsOf(
    malformed,
    !(malformed.length > 0 || matches(selector, labels)) &&
      invalid("spec.template.metadata.labels", labels, "`selector` does not match template `labels`"),
    unlessOneOf("spec.template.spec.restartPolicy", spec.restartPolicy || undefined, ["Always"]),
    (spec.activeDeadlineSeconds ?? undefined) !== undefined &&
      forbidden("spec.template.spec.activeDeadlineSeconds", "these pods must not end"),
  );
}

/** For a workload under InPlaceOnly. `noResize` says why resources cannot change in place, if they cannot. */
export function unlessInPlace(
  from: PodTemplate,
  to: PodTemplate,
  noResize: string | undefined,
  server: Server,
): Problem[] {
  const verdict = compareTemplates(from, to, noResize, sidecarObstacle(server));
  return verdict.inPlace ? [] : [forbidden("spec.template.spec", `InPlaceOnly cannot update the pods: ${verdict.why}`)];
}
