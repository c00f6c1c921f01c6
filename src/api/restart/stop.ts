/** The record of a stop under way, in a container's state. The API has no field for it, so it is kept in `message`. */
import { timestamp } from "#kube/objects";
import type { Restart, RestartState } from "./schema.ts";

export interface StopTarget {
  readonly name: string;
  readonly id: string;
  readonly hookDone: boolean;
  /** When the runtime will kill it. Set once SIGTERM was surely sent: many programs quit at once on a second one. */
  readonly killAt?: number;
}

const STOPPING = /^(stopping|running the preStop hook of) container (\S+)(?:, which has until (\S+))?$/;

/** The status records the container's ID before the stop, so that a restarted agent finishes that stop and no other. */
export function stopping({ name, id, hookDone, killAt }: StopTarget): RestartState {
  const limit = killAt === undefined ? "" : `, which has until ${timestamp(killAt)}`;
  return {
    name,
    phase: "Pending",
    message: `${hookDone ? "stopping" : "running the preStop hook of"} container ${id}${limit}`,
  };
}

/** The phase plays no part: the first release recorded a stop as `Recreating`. */
export function targetIn({ name, isKilled, message = "" }: RestartState): StopTarget | undefined {
  const [, stage, id, limit = ""] = STOPPING.exec(message) ?? [];
  return id && !isKilled
    ? { name, id, hookDone: stage === "stopping", killAt: Date.parse(limit) || undefined }
    : undefined;
}

export function hasOpenStop({ status }: Restart): boolean {
  return status?.containerRecreateStates?.some(targetIn) ?? false;
}
