import type * as k8s from "@kubernetes/client-node";

/** An API type as it travels and is cached: times are strings, and nothing may be changed in place. */
export type Wire<T> = T extends Date
  ? string
  : T extends readonly (infer Item)[]
    ? readonly Wire<Item>[]
    : T extends object
      ? { readonly [Key in keyof T]: Wire<T[Key]> }
      : T;

export type StringMap = Readonly<Record<string, string>>;
export type OwnerReference = Wire<k8s.V1OwnerReference>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;

/** Metadata of an object that is about to be written. */
export interface DraftMeta {
  readonly name?: string;
  readonly generateName?: string;
  readonly namespace?: string;
  readonly labels?: StringMap;
  readonly annotations?: StringMap;
  readonly finalizers?: readonly string[];
  readonly ownerReferences?: readonly OwnerReference[];
}

/** Metadata of an object that the server has stored. */
export interface ObjectMeta extends DraftMeta {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly generation?: number;
  readonly creationTimestamp: string;
  readonly deletionTimestamp?: string;
  readonly deletionGracePeriodSeconds?: number;
}

export interface KubeObject {
  readonly metadata: ObjectMeta;
}

/** A whole object to create or apply. */
export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: DraftMeta & { readonly name: string };
  readonly [field: string]: unknown;
}

/** One of the generated API types, as the server returns it. */
export type Stored<T> = Omit<Wire<T>, "metadata"> & KubeObject;

export type Container = Wire<k8s.V1Container>;
export type ContainerStatus = Wire<k8s.V1ContainerStatus>;
export type Resources = Wire<k8s.V1ResourceRequirements>;
export type PodCondition = Wire<k8s.V1PodCondition>;
export type PodSpec = Wire<k8s.V1PodSpec>;
export type PodStatus = Wire<k8s.V1PodStatus>;
export type PolicyRule = Wire<k8s.V1PolicyRule>;

export interface PodTemplate {
  readonly metadata?: DraftMeta;
  readonly spec: PodSpec;
}

export interface ClaimTemplate {
  readonly metadata: DraftMeta & { readonly name: string };
  readonly spec?: Wire<k8s.V1PersistentVolumeClaimSpec>;
}

/** A pod with every field. The manager's cache holds the smaller `Pod` of `workload/`. */
export interface WholePod extends KubeObject {
  readonly spec: PodSpec;
  readonly status?: PodStatus;
}

export interface ControllerRevision extends KubeObject {
  readonly revision: number;
  readonly data?: unknown;
}

/** A built-in workload. The server requires its spec and template. */
type Workload<T extends { spec?: object }> = Omit<Stored<T>, "spec"> & {
  readonly spec: Omit<Wire<NonNullable<T["spec"]>>, "template"> & { readonly template: PodTemplate };
};

export type Deployment = Workload<k8s.V1Deployment>;
export type WholeReplicaSet = Workload<k8s.V1ReplicaSet>;
export type StatefulSet = Workload<k8s.V1StatefulSet>;
export type DaemonSet = Workload<k8s.V1DaemonSet>;
export type Claim = Stored<k8s.V1PersistentVolumeClaim>;
export type ConfigMap = Stored<k8s.V1ConfigMap>;
export type Secret = KubeObject & { readonly type?: string; readonly data?: StringMap };
export type Volume = Stored<k8s.V1PersistentVolume>;
export type Lease = Stored<k8s.V1Lease>;
export type Node = Stored<k8s.V1Node>;
export type Event = Stored<k8s.CoreV1Event>;

export interface List<T> {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: readonly T[] | null;
}

/** The body of a refusal. */
export interface Status {
  readonly code?: number;
  readonly reason?: string;
  readonly message?: string;
  readonly details?: {
    readonly name?: string;
    readonly group?: string;
    readonly kind?: string;
    readonly retryAfterSeconds?: number;
    readonly causes?: readonly { readonly reason?: string; readonly field?: string; readonly message?: string }[];
  };
}
