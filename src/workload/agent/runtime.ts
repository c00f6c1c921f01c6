/** What the node agent asks of its node. CRI stands behind it on a real one. */
import type { StringMap } from "#kube/objects";

/** The runtime gave no verdict, so the call is worth repeating. */
export class RuntimeUnreachable extends Error {}

export interface RuntimeContainer {
  /** As a pod's status gives it: `containerd://…`. */
  readonly id: string;
  readonly state: "created" | "running" | "exited" | "unknown";
  /** 0 until it has started. */
  readonly startedAt: number;
  readonly exitCode: number;
  readonly restartCount: number;
  /** The kubelet's hash of the spec that it was started from. */
  readonly hash?: number;
}

export interface Execution {
  readonly container: string;
  readonly command: readonly string[];
  readonly seconds: number;
  /** How many bytes of each stream to keep. */
  readonly keep: number;
}

export interface Output {
  readonly exitCode: number;
  readonly stdout: Buffer;
  readonly stderr: Buffer;
}

export interface Login {
  readonly username: string;
  readonly password: string;
}

export interface Pull {
  readonly image: string;
  readonly login?: Login;
  readonly labels?: StringMap;
  readonly annotations?: StringMap;
}

export interface ContainerRuntime {
  /** False if no runtime of this node has the prefix of this ID. */
  knows(container: string): boolean;
  /** The newest container of each name. `like` is the ID of one of the pod's, and picks among several runtimes. */
  containers(podUid: string, like?: string): Promise<ReadonlyMap<string, RuntimeContainer>>;
  /** Resolves once it has stopped. It is killed after `seconds`. */
  stop(container: string, seconds: number): Promise<void>;
  exec(execution: Execution): Promise<Output | "timeout">;
  /** Undefined if the node lacks the image. */
  imageId(image: string, signal: AbortSignal): Promise<string | undefined>;
  /** Resolves with the image's ID. */
  pull(pull: Pull, signal: AbortSignal): Promise<string>;
}

export interface Endpoint {
  readonly host: string;
  readonly port: number;
  readonly seconds: number;
}

export interface HttpGet extends Endpoint {
  readonly secure: boolean;
  readonly path: string;
  readonly headers: readonly { readonly name: string; readonly value: string }[];
  /** How many bytes of the body to keep. */
  readonly keep: number;
}

export interface HealthCheck extends Endpoint {
  /** Empty for the server as a whole. */
  readonly service: string;
}

/** Each call rejects if there is no answer in time. */
export interface PodNetwork {
  connect(endpoint: Endpoint): Promise<void>;
  get(request: HttpGet): Promise<{ readonly code: number; readonly body: Buffer }>;
  /** Resolves with the name of gRPC's serving status, such as `SERVING`. */
  health(request: HealthCheck): Promise<string>;
}
