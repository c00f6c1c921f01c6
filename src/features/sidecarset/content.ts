/** What a revision holds, in the canonical form that is compared, hashed and stored. */
import { createHash } from "node:crypto";
import { type Content, withContentDefaults } from "#api/sidecarset/defaults";
import type { Sidecar } from "#api/sidecarset/schema";
import { isNative } from "#api/sidecarset/settings";
import { encodeForName } from "#kube/hash";
import { compareText, goJson, isList, isObject, sortedJson } from "#kube/json";
import { entry } from "#kube/objects";
import { typedForm } from "#workload/templates/canonical-form";

/** One value for the sidecars as they are, and one for them without their images. */
export interface Pair<T = string> {
  readonly full: T;
  readonly withoutImage: T;
}

export interface Form {
  readonly content: Content;
  /** Equal exactly when the contents mean the same. */
  readonly text: string;
  /** The text that each hash stands for. */
  readonly covered: Pair;
}

const SIDECAR = `name image command args workingDir ports envFrom env resources resizePolicy restartPolicy volumeMounts
  volumeDevices livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath terminationMessagePolicy
  imagePullPolicy securityContext stdin stdinOnce tty podInjectPolicy upgradeStrategy shareVolumePolicy
  shareVolumeDevicePolicy transferEnv resourcesPolicy`;
const PROBE = `exec httpGet tcpSocket grpc initialDelaySeconds timeoutSeconds periodSeconds successThreshold
  failureThreshold terminationGracePeriodSeconds`;

/** The order in which Kubernetes encodes an object's fields, by the field that holds it, where it is not alphabetical. */
const FIELD_ORDER: Readonly<Record<string, string>> = {
  containers: SIDECAR,
  initContainers: SIDECAR,
  ports: "name hostPort containerPort protocol hostIP",
  envFrom: "prefix configMapRef secretRef",
  resourceFieldRef: "containerName resource divisor",
  configMapKeyRef: "name key optional",
  secretKeyRef: "name key optional",
  resources: "limits requests claims",
  volumeMounts: "name readOnly recursiveReadOnly mountPath subPath mountPropagation subPathExpr",
  volumeDevices: "name devicePath",
  livenessProbe: PROBE,
  readinessProbe: PROBE,
  startupProbe: PROBE,
  httpGet: "path port host scheme httpHeaders",
  tcpSocket: "port host",
  securityContext: `capabilities privileged seLinuxOptions windowsOptions runAsUser runAsGroup runAsNonRoot
    readOnlyRootFilesystem allowPrivilegeEscalation procMount seccompProfile appArmorProfile`,
  seLinuxOptions: "user role type level",
  windowsOptions: "gmsaCredentialSpecName gmsaCredentialSpec runAsUserName hostProcess",
  seccompProfile: "type localhostProfile",
  appArmorProfile: "type localhostProfile",
  upgradeStrategy: "upgradeType hotUpgradeEmptyImage",
  transferEnv: "sourceContainerName sourceContainerNameFrom envName envNames",
  resourcesPolicy: "targetContainersMode targetContainersNameRegex resourcesExpr",
};

function inFieldOrder(value: unknown, holder: string): unknown {
  if (isList(value)) return value.map((item) => inFieldOrder(item, holder));
  if (!isObject(value)) return value;
  const keys = new Set([...(entry(FIELD_ORDER, holder)?.split(/\s+/) ?? []), ...Object.keys(value).sort(compareText)]);
  return Object.fromEntries([...keys].map((key) => [key, inFieldOrder(value[key], key)]));
}

function canonical(written: Content): Content {
  const { containers, initContainers, volumes, imagePullSecrets, patchPodMetadata } = withContentDefaults(written);
  const spec = { containers: containers ?? [], initContainers, volumes, imagePullSecrets, patchPodMetadata };
  const typed = typedForm({ spec } as Parameters<typeof typedForm>[0]).spec as Content;
  // Expressions sit under `limits` and `requests`, but are text and not quantities.
  const restore = (list: readonly Sidecar[] | undefined, from: typeof list): typeof list =>
    list?.map((sidecar, i) => ({ ...sidecar, resourcesPolicy: from?.[i]?.resourcesPolicy }));
  return {
    ...typed,
    containers: restore(typed.containers, containers),
    initContainers: restore(typed.initContainers, initContainers),
  };
}

/** The part of the content that the hashes cover. */
export function coveredBy({ containers, initContainers }: Content, images: boolean): object {
  const shown = (list: readonly Sidecar[] | undefined): typeof list =>
    images ? list : list?.map((sidecar) => ({ ...sidecar, image: undefined }));
  return {
    containers: shown(containers) ?? null,
    initContainers: initContainers?.some(isNative) ? shown(initContainers) : undefined,
  };
}

const forms = new WeakMap<Content, Form>();

/** Cached objects never change, so it is memoised. */
export function formOf(written: Content): Form {
  let form = forms.get(written);
  if (!form) {
    const content = canonical(written);
    const text = (images: boolean): string => goJson(inFieldOrder(coveredBy(content, images), ""));
    form = { content, text: sortedJson(content), covered: { full: text(true), withoutImage: text(false) } };
    forms.set(written, form);
  }
  return form;
}

export function mintHash(covered: string): string {
  return encodeForName(createHash("sha256").update(covered).digest("hex"));
}

export function revisionDataOf({ content }: Form): object {
  const unset = {
    containers: null,
    imagePullSecrets: null,
    initContainers: null,
    patchPodMetadata: null,
    volumes: null,
  };
  const present = Object.entries(content).filter(([, value]) => value !== undefined);
  return { spec: { $patch: "replace", ...unset, ...Object.fromEntries(present) } };
}
