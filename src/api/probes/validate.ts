/** Defaults and rules of a PodProbeMarker. */

import { compact } from "#kube/json";
import { isLabelKey, isLabelValue, withEntries } from "#kube/objects";
import {
  duplicates,
  forbidden,
  ifNegative,
  invalid,
  noEffect,
  type Problem,
  problemsOf,
  required,
  unlessOneOf,
} from "#kube/problem";
import { nonEmptySelectorProblems } from "#kube/selector";
import { execSchema } from "../handlers.ts";
import { GATE_CONDITION, LIVENESS_CONDITION } from "../keys.ts";
import { shapeProblems } from "../schema-check.ts";
import type { MarkerPolicy, MarkerProbe, MarkerSpec, Probe } from "./schema.ts";

const MOST_PROBES = 64;
const RESERVED_NAMES = ["PodScheduled", "Initialized", "Ready", "ContainersReady", ...Object.values(GATE_CONDITION)];
const RESERVED_TYPES = [
  ...RESERVED_NAMES,
  "PodReadyToStartContainers",
  "DisruptionTarget",
  "SidecarTerminated",
  ...Object.values(LIVENESS_CONDITION),
];
const TIMINGS = [
  "initialDelaySeconds",
  "periodSeconds",
  "timeoutSeconds",
  "successThreshold",
  "failureThreshold",
] as const;

function respelledExec(exec: unknown): Probe["exec"] {
  if (typeof exec !== "string") return exec as Probe["exec"];
  return { command: exec.trim() === "" ? [] : /\s/.test(exec) ? ["/bin/sh", "-c", exec] : [exec] };
}

/** Published examples give `exec` as a string, and indent `podConditionType` into a policy's annotations. */
export function respelled(written: MarkerProbe): MarkerProbe {
  const { probe, markerPolicy } = written;
  const misplaced = markerPolicy?.map(({ annotations }) => annotations?.podConditionType).find(Boolean);
  const policies = markerPolicy?.flatMap((policy): MarkerPolicy[] => {
    if (policy.annotations?.podConditionType === undefined) return [policy];
    const annotations = withEntries(policy.annotations, { podConditionType: undefined });
    return (annotations ?? policy.labels) ? [{ ...policy, annotations }] : [];
  });
  return {
    ...written,
    probe: {
      ...probe,
      exec: respelledExec(probe.exec),
      httpGet: probe.httpGet && { ...probe.httpGet, scheme: probe.httpGet.scheme || "HTTP" },
    },
    podConditionType: written.podConditionType || misplaced,
    markerPolicy: policies,
  };
}

function addressProblems(field: string, { host, port }: NonNullable<Probe["tcpSocket"]>): Problem[] {
  const valid =
    typeof port === "number" ? port > 0 && port < 65_536 : /^(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*$/.test(port);
  return problemsOf(
    host && forbidden(`${field}.host`, "a probe goes to the pod's own address"),
    !valid && invalid(`${field}.port`, port, "must be from 1 to 65535, or the name of a port"),
  );
}

function httpProblems(field: string, httpGet: NonNullable<Probe["httpGet"]>): Problem[] {
  return problemsOf(
    addressProblems(field, httpGet),
    !httpGet.path && required(`${field}.path`),
    unlessOneOf(`${field}.scheme`, httpGet.scheme, ["HTTP", "HTTPS"]),
    (httpGet.httpHeaders ?? []).flatMap(({ name }, i) =>
      /^[-A-Za-z0-9]+$/.test(name) ? [] : [invalid(`${field}.httpHeaders[${i}].name`, name, "not a header's name")],
    ),
  );
}

function execProblems(field: string, exec: NonNullable<Probe["exec"]>): Problem[] {
  const misshapen = shapeProblems(execSchema, exec, field);
  return misshapen.length > 0 || exec.command?.length ? misshapen : [required(`${field}.command`)];
}

export function checkProblems(field: string, probe: Probe): Problem[] {
  const { exec, httpGet, tcpSocket, grpc } = probe;
  const handlers = Object.keys(compact({ exec, httpGet, tcpSocket, grpc }) ?? {});
  return problemsOf(
    handlers.length !== 1 && invalid(field, handlers, "set exactly one of exec, httpGet, tcpSocket and grpc"),
    grpc &&
      !(grpc.port > 0 && grpc.port < 65_536) &&
      invalid(`${field}.grpc.port`, grpc.port, "must be from 1 to 65535"),
    exec !== undefined && execProblems(`${field}.exec`, exec),
    httpGet && httpProblems(`${field}.httpGet`, httpGet),
    tcpSocket && addressProblems(`${field}.tcpSocket`, tcpSocket),
    TIMINGS.flatMap((name) => ifNegative(`${field}.${name}`, probe[name])),
  );
}

function policyProblems(field: string, { state, labels = {}, annotations = {} }: MarkerPolicy): Problem[] {
  return problemsOf(
    unlessOneOf(`${field}.state`, state, ["Succeeded", "Failed"]),
    !compact({ ...labels, ...annotations }) && required(field, "labels or annotations"),
    Object.entries(labels)
      .filter(([key, value]) => !isLabelKey(key) || !isLabelValue(value))
      .map(([key, value]) => invalid(`${field}.labels`, `${key}=${value}`, "not a valid label")),
    Object.keys(annotations)
      .filter((key) => !isLabelKey(key.toLowerCase()))
      .map((key) => invalid(`${field}.annotations`, key, "not a valid key")),
  );
}

export function probeProblems(field: string, written: MarkerProbe): Problem[] {
  const { name, containerName, probe, podConditionType: type, markerPolicy = [] } = written;
  const badName = name.includes("#") || RESERVED_NAMES.includes(name);
  return problemsOf(
    !name && required(`${field}.name`),
    badName && invalid(`${field}.name`, name, "must not contain # or be a built-in condition"),
    !containerName && required(`${field}.containerName`),
    checkProblems(`${field}.probe`, probe),
    !(type || markerPolicy.length > 0) && required(field, "podConditionType or markerPolicy"),
    type && !isLabelKey(type) && invalid(`${field}.podConditionType`, type, "must be shaped like a label key"),
    type && RESERVED_TYPES.includes(type) && forbidden(`${field}.podConditionType`, `${type} has an owner`),
    duplicates(`${field}.markerPolicy`, markerPolicy, ({ state }) => state),
    markerPolicy.flatMap((policy, i) => policyProblems(`${field}.markerPolicy[${i}]`, policy)),
  );
}

export function markerProblems({ selector, probes }: MarkerSpec): Problem[] {
  if (probes.length > MOST_PROBES) return [invalid("spec.probes", probes.length, `at most ${MOST_PROBES} probes`)];
  return problemsOf(
    nonEmptySelectorProblems("spec.selector", selector),
    probes.length === 0 && required("spec.probes"),
    duplicates("spec.probes", probes, ({ name }) => name),
    duplicates("spec.probes", probes, ({ podConditionType }) => podConditionType || undefined),
    probes.flatMap((probe, i) => probeProblems(`spec.probes[${i}]`, probe)),
  );
}

export function markerWarnings({ probes }: MarkerSpec): Problem[] {
  return probes.flatMap(({ probe }, i) =>
    noEffect(
      `spec.probes[${i}].probe.terminationGracePeriodSeconds`,
      probe.terminationGracePeriodSeconds !== undefined,
      "a marker's probe never stops a container",
    ),
  );
}
