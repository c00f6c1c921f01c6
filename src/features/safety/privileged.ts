/** `--allow-privileged=false`: no kind of ours may be used to get a privileged container. */
import { isList, isObject, type JsonObject, sortedJson } from "#kube/json";
import { forbidden, type Problem } from "#kube/problem";
import type { Findings } from "#runtime/admission/webhook";
import type { Flag, Settings } from "#runtime/context";

export const ALLOW_PRIVILEGED: Flag = {
  name: "allow-privileged",
  description: "admit privileged and host-process containers in the templates and patches of Trimtab's kinds",
  default: true,
};

interface Privilege {
  readonly field: string;
  /** The container, or the pod's spec. */
  readonly holder: JsonObject;
}

/** It goes by shape and not by kind, so that it covers every template, sidecar and patch, and any new kind. */
function privilegesIn(value: unknown, path: string): Privilege[] {
  if (isList(value)) return value.flatMap((item, i) => privilegesIn(item, `${path}[${i}]`));
  if (!isObject(value)) return [];
  const { privileged, windowsOptions } = isObject(value.securityContext) ? value.securityContext : {};
  const asked = { privileged, "windowsOptions.hostProcess": isObject(windowsOptions) && windowsOptions.hostProcess };
  return [
    ...Object.entries(asked).flatMap(([key, is]) =>
      is === true ? [{ field: `${path}.securityContext.${key}`, holder: value }] : [],
    ),
    ...Object.entries(value).flatMap(([key, inner]) => privilegesIn(inner, `${path}.${key}`)),
  ];
}

/** A container that was stored before the flag was set may stay as it is, so that its workload can still be scaled. */
export function privilegeFindings(object: unknown, old: unknown, { flags }: Settings): Findings {
  if (flags[ALLOW_PRIVILEGED.name] !== false) return { problems: [] };
  const inSpec = (each: unknown): Privilege[] => privilegesIn(isObject(each) ? each.spec : undefined, "spec");
  const stored = new Set(inSpec(old).map(({ holder }) => sortedJson(holder)));
  const why = `the manager runs with --${ALLOW_PRIVILEGED.name}=false`;
  const [problems, warnings]: [Problem[], Problem[]] = [[], []];
  for (const { field, holder } of inSpec(object)) {
    if (stored.has(sortedJson(holder))) warnings.push({ field, message: `it may stay only while unchanged: ${why}` });
    else problems.push(forbidden(field, why));
  }
  return { problems, warnings };
}
