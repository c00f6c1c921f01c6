/**
 * The defaults that admission writes into pod and claim templates. Templates are stored unchecked, so everything here
 * steps over a value of the wrong type and leaves it for validation to name.
 */
import { parseImage } from "#kube/image";
import { isList, isObject, type JsonObject, jsonCopy } from "#kube/json";
import type { ClaimTemplate, PodTemplate } from "#kube/objects";
import { formatQuantity, parseQuantity, roundUpToMilli } from "#kube/quantity";

export interface TemplateDefaults {
  /** Set `imagePullPolicy`. Without it the API server chooses by tag when it creates the pod. */
  readonly pullPolicy: boolean;
  /** Under `hostNetwork`, copy `containerPort` to `hostPort`. */
  readonly hostPorts?: boolean;
}

/** The objects at a dotted path, going through every item of each list on the way. */
export function objectsAt(root: unknown, path: string): JsonObject[] {
  const step = (found: readonly JsonObject[], key: string): JsonObject[] =>
    found.flatMap((parent) => [parent[key]].flat().filter(isObject));
  return path.split(".").reduce(step, [root].flat().filter(isObject));
}

export function fill(targets: readonly JsonObject[], defaults: JsonObject): void {
  for (const target of targets) {
    for (const [key, value] of Object.entries(defaults)) {
      // A zero is an unset number or string, except in the fields that Kubernetes holds by pointer.
      const zeroIsUnset = key !== "terminationGracePeriodSeconds" && key !== "defaultMode";
      if ((target[key] ?? "") === "" || (zeroIsUnset && target[key] === 0)) target[key] = structuredClone(value);
    }
  }
}

function roundQuantities(lists: readonly JsonObject[]): void {
  for (const quantities of lists) {
    for (const [name, value] of Object.entries(quantities)) {
      const quantity = typeof value === "string" || typeof value === "number" ? parseQuantity(value) : undefined;
      if (quantity) quantities[name] = formatQuantity(roundUpToMilli(quantity));
    }
  }
}

function roundResources(owners: readonly JsonObject[]): void {
  roundQuantities([...objectsAt(owners, "resources.limits"), ...objectsAt(owners, "resources.requests")]);
}

export function defaultContainers(
  containers: readonly JsonObject[],
  probeNames: readonly string[] = ["livenessProbe", "readinessProbe", "startupProbe"],
): void {
  const probes = probeNames.flatMap((name) => objectsAt(containers, name));
  const hooks = ["lifecycle.postStart", "lifecycle.preStop"].flatMap((path) => objectsAt(containers, path));
  fill(containers, { terminationMessagePath: "/dev/termination-log", terminationMessagePolicy: "File" });
  fill(objectsAt(containers, "ports"), { protocol: "TCP" });
  fill(objectsAt(containers, "env.valueFrom.fieldRef"), { apiVersion: "v1" });
  fill(probes, { timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3 });
  fill(objectsAt([...probes, ...hooks], "httpGet"), { path: "/", scheme: "HTTP" });
  roundResources(containers);
}

export function defaultVolumes(volumes: readonly JsonObject[]): void {
  const sourceless = volumes.filter((volume) =>
    Object.keys(volume).every((key) => key === "name" || volume[key] === null),
  );
  const withModes = ["secret", "configMap", "downwardAPI", "projected"].flatMap((name) => objectsAt(volumes, name));
  const sources = objectsAt(volumes, "projected.sources");
  fill(sourceless, { emptyDir: {} });
  fill(objectsAt(volumes, "hostPath"), { type: "" });
  fill(withModes, { defaultMode: 0o644 });
  fill(objectsAt(sources, "serviceAccountToken"), { expirationSeconds: 3600 });
  fill(objectsAt([...volumes, ...sources], "downwardAPI.items.fieldRef"), { apiVersion: "v1" });
}

export function pullPolicyByTag(image: unknown): string {
  const { tag, digest } = parseImage(typeof image === "string" ? image : "");
  return tag === "latest" || (!tag && !digest) ? "Always" : "IfNotPresent";
}

export function withTemplateDefaults(template: PodTemplate, options: TemplateDefaults): PodTemplate {
  const copy = jsonCopy(template);
  const specs = objectsAt(copy, "spec");
  const [regular, init] = [objectsAt(specs, "containers"), objectsAt(specs, "initContainers")];
  fill(specs, {
    dnsPolicy: "ClusterFirst",
    restartPolicy: "Always",
    schedulerName: "default-scheduler",
    securityContext: {},
    terminationGracePeriodSeconds: 30,
  });
  defaultContainers([...regular, ...init]);
  defaultVolumes(objectsAt(specs, "volumes"));
  if (options.pullPolicy) {
    // Whatever the tag: a policy that followed the image would turn an image change into a recreation.
    fill(regular, { imagePullPolicy: "Always" });
    for (const container of init) fill([container], { imagePullPolicy: pullPolicyByTag(container.image) });
  }
  if (options.hostPorts && specs[0]?.hostNetwork === true) {
    for (const port of objectsAt([...regular, ...init], "ports")) fill([port], { hostPort: port.containerPort });
  }
  return copy;
}

export function withClaimDefaults(templates: readonly ClaimTemplate[]): readonly ClaimTemplate[] {
  const copy: unknown = jsonCopy(templates);
  const claims = isList(copy) ? copy.filter(isObject) : [];
  fill(claims, { status: {} });
  fill(objectsAt(claims, "status"), { phase: "Pending" });
  roundResources(objectsAt(claims, "spec"));
  return copy as ClaimTemplate[];
}
