/** What each OpenKruise release serves, by its release notes and by those of the Kubernetes that it was built against. */
import type { GateName } from "#api/gates";
import { ANNOTATION } from "#api/keys";
import type { Kind } from "#api/kind";
import { isList, isObject } from "#kube/json";
import { sortedSet } from "#kube/lists";
import { entry, type KubeObject } from "#kube/objects";

const OLDEST = 6;
const NEWEST = 9;
const NEVER = Infinity;

const TRIMTAB_ONLY = /^(podunavailablebudgetaliases|poddeletionflowcontrols)\.|\.(ctrlmesh\.kruise|trimtab)\.io$/;

/** The first minor release that knows it, and a pattern for `KIND PATH=VALUE`. The path is the part that is reported. */
const ADDITIONS: readonly (readonly [number, RegExp])[] = [
  [7, / ([^=]*\.ordinals\.start)=[^0]/],
  [7, / ([^=]*[cC]ontainers\[\]\.resizePolicy)/],
  [7, / ([^=]*\.initContainers\[\]\.restartPolicy)=/],
  [8, / ([^=]*\.volumeClaimUpdateStrategy\.type)=OnPodRollingUpdate/],
  [8, / ([^=]*\.reserveOrdinals\[\])=\d+-/],
  [8, /^UnitedDeployment (spec\.topology\.scheduleStrategy)\.type=Adaptive/],
  [8, /^WorkloadSpread (spec\.targetFilter)/],
  [8, /^SidecarSet (spec\.injectionStrategy\.revision\.policy)=Partial/],
  [8, / ([^=]*\.lifecycle\.(?:postStart|preStop)\.sleep)\./],
  [8, / ([^=]*\.pod(?:Anti)?Affinity\.[^=]*\.(?:mis)?matchLabelKeys)/],
  [8, / ([^=]*\.(?:clusterTrustBundle|volumeAttributesClassName|appArmorProfile|recursiveReadOnly))[.=]/],
  [9, / (spec(?:\.template\.cloneSetTemplate\.spec)?\.progressDeadlineSeconds)=/],
  [9, /^(?:CloneSet |UnitedDeployment (?=[^=]*cloneSetTemplate))([^=]*updateStrategy\.type)=OnDelete/],
  [9, /^(?:Stateful|Daemon)Set ([^=]*\.imagePreDownload\w+)=/],
  [9, /^UnitedDeployment ([^=]*\.adaptive\.(?:reserveUnschedulablePods(?==true)|unschedulableDuration))/],
  [9, /^SidecarSet ([^=]*\.(?:resourcesPolicy|shareVolumeDevicePolicy(?=\.type=enabled)))/],
  [9, /^AdvancedCronJob (spec\.template\.imageListPullJobTemplate)/],
  [9, /^PodProbeMarker ([^=]*\.probe\.httpGet)/],
  [9, / ([^=]*\.(?:supplementalGroupsPolicy|seLinuxChangePolicy|volumes\[\]\.image|claims\[\]\.request))[.=]/],
  [9, / ([^=]*\.resourceClaims\[\]\.resourceClaim(?:Template)?Name)=/],
  [9, / ([^=]*\.template\.spec\.resources)\./],
  [NEVER, / ([^=]*\.(?:stopSignal|hostnameOverride|restartPolicyRules|fileKeyRef|podCertificate))[.=[]/],
  [NEVER, / ([^=]*\.containers\[\]\.restartPolicy)=/],
  [NEVER, /^SidecarSet (spec\.injectionStrategy\.(?:customVersion|revisionName))=/],
  [NEVER, /^PodUnavailableBudget (spec\.targetRef\.apiVersion)=[^/]+$/],
];

/** The same for labels and annotations of our kinds. */
const KEYS: Readonly<Record<string, number>> = {
  [ANNOTATION.ignoredPodSelector]: 9,
  [ANNOTATION.sidecarCanary]: 9,
};

const NEWER_GATES: Readonly<Record<number, readonly string[]>> = {
  7: [
    "EnableExternalCerts",
    "EnhancedLivenessProbe",
    "PodIndexLabel",
    "RecreatePodWhenChangeVCTInCloneSetGate",
    "StatefulSetStartOrdinal",
  ],
  8: [
    "EnablePodProbeMarkerOnServerless",
    "ForceDeleteTimeoutExpectationGate",
    "InPlaceWorkloadVerticalScaling",
    "StatefulSetAutoResizePVCGate",
  ],
  9: [
    "DaemonSetPruneIneligibleNodes",
    "DefaultHostNetworkHostPortsInPodTemplates",
    "EnableSortSidecarContainerByName",
    "InPlacePodVerticalScaling",
  ],
  // Kruise Rollouts' own.
  [NEVER]: [
    "AdvancedDeployment",
    "AppendPodSelector",
    "KeepWorkloadPausedOnRolloutDeletion",
    "MinReadySecondsStrategy",
    "RolloutHistory",
  ],
} satisfies Record<number, GateName[]>;

/** The minor number of a version such as `1.8` or `v1.8.2`, if that release is one that we know. */
export function minorOf(version: string): number | undefined {
  const minor = Number(/^v?1\.(\d+)(\.\d+)?$/.exec(version.trim())?.[1]);
  return minor >= OLDEST && minor <= NEWEST ? minor : undefined;
}

export interface Release {
  /** 8 for OpenKruise 1.8. */
  readonly minor: number;
  /** As Helm takes it. */
  readonly version: string;
}

export function parseRelease(text: string): Release | undefined {
  const [minor, version] = [minorOf(text), text.trim().replace(/^v/, "")];
  return minor === undefined ? undefined : { minor, version: version === `1.${minor}` ? `~${version}` : version };
}

/** An unknown gate stops OpenKruise's manager. */
export function knowsGate(minor: number, name: string): boolean {
  return !Object.entries(NEWER_GATES).some(([since, names]) => Number(since) > minor && names.includes(name));
}

export const KNOWN_RELEASES = `1.${OLDEST} to 1.${NEWEST}`;

export function isTrimtabOnly({ resource: { plural, group } }: Kind): boolean {
  return TRIMTAB_ONLY.test(`${plural}.${group}`);
}

/** The first release that stores a kind in our version, where that is not 1.9. */
const STORED_SINCE: Readonly<Record<string, number>> = {
  StatefulSet: OLDEST,
  PersistentPodState: NEVER,
  ResourceDistribution: NEVER,
};

/** For a kind that OpenKruise has. A release that stores v1alpha1 serves no other. */
export function versionStoredBy(minor: number, { resource }: Kind): string {
  return minor >= (entry(STORED_SINCE, resource.kind) ?? 9) ? resource.version : "v1alpha1";
}

function leavesOf(value: unknown, path: string): string[] {
  if (isList(value)) return value.flatMap((item) => leavesOf(item, `${path}[]`));
  // The keys of these are users' own text, and no fields.
  if (/\.(metadata|matchLabels|nodeSelector|labelsHandler|labels|annotations)$/.test(path)) return [`${path}=`];
  if (isObject(value)) return Object.entries(value).flatMap(([key, item]) => leavesOf(item, `${path}.${key}`));
  return value === undefined || value === null
    ? []
    : [
        `${path}=${String(value as string)
          .slice(0, 100)
          .replaceAll(" ", "")}`,
      ];
}

/** The fields, labels and annotations that a release does not know. `object` is in the version that the release stores. */
export function unknownTo(minor: number, kind: Kind, object: KubeObject): string[] {
  const patterns = ADDITIONS.filter(([since]) => since > minor).map(([, pattern]) => pattern);
  const leaves = leavesOf((object as { readonly spec?: unknown }).spec, "spec");
  const { labels, annotations } = object.metadata;
  return sortedSet([
    ...leaves.flatMap((leaf) => patterns.flatMap((it) => it.exec(`${kind.resource.kind} ${leaf}`)?.[1] ?? [])),
    ...Object.keys({ ...labels, ...annotations }).filter((key) => (entry(KEYS, key) ?? 0) > minor),
  ]);
}
