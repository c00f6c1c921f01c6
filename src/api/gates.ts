import { noEffect, type Problem } from "#kube/problem";

interface GateSpec {
  readonly on: boolean;
  readonly beta?: true;
}

const ON: GateSpec = { on: true, beta: true };
const OFF: GateSpec = { on: false };

/** Every gate that OpenKruise and Kruise Rollouts know, so that an existing `--feature-gates` value keeps working. */
const GATES = {
  PodWebhook: ON,
  KruiseDaemon: ON,
  DaemonWatchingPod: ON,
  InPlaceUpdateEnvFromMetadata: ON,
  PodProbeMarkerGate: ON,
  WorkloadSpread: ON,
  PodUnavailableBudgetDeleteGate: ON,
  StatefulSetAutoDeletePVC: ON,
  PodIndexLabel: ON,
  ResourcesDeletionProtection: ON,
  DeletionProtectionForCRDCascadingGate: OFF,
  PodUnavailableBudgetUpdateGate: OFF,
  InPlacePodVerticalScaling: OFF,
  // OpenKruise's chart turns it on.
  ImagePullJobGate: { on: true },
  ResourceDistributionGate: { on: false, beta: true },
  SidecarTerminator: OFF,
  EnablePodProbeMarkerOnServerless: OFF,
  EnableExternalCerts: OFF,
  EnhancedLivenessProbe: OFF,
  KruisePodReadinessGate: OFF,
  PreDownloadImageForInPlaceUpdate: OFF,
  PreDownloadImageForDaemonSetUpdate: OFF,
  InPlaceWorkloadVerticalScaling: OFF,
  TemplateNoDefaults: OFF,
  DefaultHostNetworkHostPortsInPodTemplates: OFF,
  SidecarSetPatchPodMetadataDefaultsAllowed: OFF,
  EnableSortSidecarContainerByName: OFF,
  CloneSetShortHash: OFF,
  CloneSetPartitionRollback: OFF,
  CloneSetEventHandlerOptimization: OFF,
  RecreatePodWhenChangeVCTInCloneSetGate: OFF,
  PreparingUpdateAsUpdate: OFF,
  StatefulSetStartOrdinal: OFF,
  StatefulSetAutoResizePVCGate: OFF,
  DaemonSetPruneIneligibleNodes: OFF,
  ForceDeleteTimeoutExpectationGate: OFF,
  AdvancedDeployment: { on: true },
  MinReadySecondsStrategy: OFF,
  KeepWorkloadPausedOnRolloutDeletion: OFF,
  AppendPodSelector: OFF,
  RolloutHistory: OFF,
} as const satisfies Record<string, GateSpec>;

export type GateName = keyof typeof GATES;
export type Gates = Readonly<Record<GateName, boolean>>;

const NAMES = Object.keys(GATES) as GateName[];

/** Spellings from OpenKruise's manual. */
export const ALIASES = new Map<string, GateName>([
  ["EnhancedLivenessProbeGate", "EnhancedLivenessProbe"],
  ["ForceDeleteTimeoutExpectationFeatureGate", "ForceDeleteTimeoutExpectationGate"],
]);

/** With the first gate off, the others are off too, whatever was asked. */
export const DEPENDENTS: readonly (readonly [GateName, ...GateName[]])[] = [
  [
    "PodWebhook",
    "KruisePodReadinessGate",
    "PodUnavailableBudgetDeleteGate",
    "PodUnavailableBudgetUpdateGate",
    "WorkloadSpread",
    "SidecarSetPatchPodMetadataDefaultsAllowed",
    "EnhancedLivenessProbe",
    "EnablePodProbeMarkerOnServerless",
  ],
  [
    "KruiseDaemon",
    "PreDownloadImageForInPlaceUpdate",
    "PreDownloadImageForDaemonSetUpdate",
    "DaemonWatchingPod",
    "InPlaceUpdateEnvFromMetadata",
    "PodProbeMarkerGate",
    "SidecarTerminator",
    "ImagePullJobGate",
    "EnhancedLivenessProbe",
  ],
  ["ResourcesDeletionProtection", "DeletionProtectionForCRDCascadingGate"],
];

export function isBeta(name: GateName): boolean {
  return "beta" in GATES[name];
}

function parseSetting(setting: string): [string, boolean] {
  const [written = "", value = "", ...extra] = setting.split("=").map((part) => part.trim());
  const name = ALIASES.get(written) ?? written;
  if (!Object.hasOwn(GATES, name) && name !== "AllAlpha" && name !== "AllBeta") {
    throw new Error(`--feature-gates: unknown gate "${written}"`);
  }
  if (extra.length > 0 || !/^(true|t|1|false|f|0)$/i.test(value)) {
    throw new Error(`--feature-gates: write ${written}=true or ${written}=false, not "${setting.trim()}"`);
  }
  return [name, /^[t1]/i.test(value)];
}

/** The effective gates for text such as `A=true,B=false`. A later setting of a gate wins. */
export function parseGates(text: string): Gates {
  const settings = text.split(",").filter((setting) => setting.trim() !== "");
  const asked = new Map(settings.map(parseSetting));
  const gates = {} as Record<GateName, boolean>;
  for (const name of NAMES) {
    gates[name] = asked.get(name) ?? asked.get(isBeta(name) ? "AllBeta" : "AllAlpha") ?? GATES[name].on;
  }
  for (const [parent, ...dependents] of DEPENDENTS) for (const name of dependents) gates[name] &&= gates[parent];
  gates.ImagePullJobGate ||= gates.PreDownloadImageForInPlaceUpdate || gates.PreDownloadImageForDaemonSetUpdate;
  return gates;
}

export function enabledGates(gates: Gates): GateName[] {
  return NAMES.filter((name) => gates[name]);
}

/** The warning for a field that is set, but does nothing while its gate is off. */
export function ifGateOff(field: string, isSet: unknown, gate: GateName, gates: Gates): Problem[] {
  return noEffect(field, isSet && !gates[gate], `the ${gate} gate is off`);
}
