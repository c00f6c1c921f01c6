/** A pod's ephemeral containers, as the manager caches them. */
import { JOB_VARIABLE } from "#api/ephemeral-job/schema";
import type { WholePod } from "#kube/objects";

export interface EphemeralState {
  readonly name: string;
  /** The UID of the EphemeralJob that added it. */
  readonly job?: string;
  readonly running?: true;
  /** Why it has not started, such as `ImagePullBackOff`. */
  readonly waiting?: string;
  /** Set once it has ended. */
  readonly exitCode?: number;
}

export function slimEphemeral({ spec, status }: WholePod): EphemeralState[] | undefined {
  return spec.ephemeralContainers?.map(({ name, env }) => {
    const { running, waiting, terminated } =
      status?.ephemeralContainerStatuses?.find((each) => each.name === name)?.state ?? {};
    const job = env?.findLast((variable) => variable.name === JOB_VARIABLE)?.value;
    return { name, job, running: running && true, waiting: waiting?.reason, exitCode: terminated?.exitCode };
  });
}
