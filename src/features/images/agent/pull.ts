/** One tag's pull, with its retries and limits. */
import { DEADLINE_MESSAGE, type ImageEntry, type Tag } from "#api/images/node-image";
import { AGENT_CONFIG_NAMESPACE, mayUse } from "#api/images/secrets";
import { DEFAULT_BACKOFF_LIMIT, DEFAULT_PULL_TIMEOUT } from "#api/images/validate";
import { hasCode, messageOf } from "#kube/errors";
import { normalizeImage } from "#kube/image";
import { isSubdomain } from "#kube/objects";
import { SECRETS } from "#kube/resource";
import { backoff, sleep, withTimeout } from "#kube/time";
import type { Agent } from "#workload/agent/agent";
import { type Login, RuntimeUnreachable } from "#workload/agent/runtime";
import { loginsInSecret } from "./logins.ts";

const PULLED_BY = { "apps.kruise.io/pulling-image-by": "kruise-daemon" };
const LONGEST_MESSAGE = 1024;
const PAUSE = 1000;

/** As the NodeImage has it now: owners and Secrets change while a pull runs. */
export interface Wanted {
  readonly image: string;
  readonly entry: ImageEntry;
  readonly tag: Tag;
}

export type PullResult = { readonly id: string } | { readonly error: string };

/** An API server that gave no answer says nothing about the image, so it costs no attempt. */
async function secretLogins(agent: Agent, { image, entry, tag }: Wanted, signal: AbortSignal): Promise<Login[]> {
  const logins: Login[] = [];
  const own = agent.secretsNamespace ?? AGENT_CONFIG_NAMESPACE;
  for (const { namespace = own, name = "" } of entry.pullSecrets ?? []) {
    while (isSubdomain(namespace) && isSubdomain(name)) {
      try {
        const secret = await agent.client.until(signal).get(SECRETS, { namespace, name });
        if (secret && mayUse(tag, secret)) logins.push(...loginsInSecret(secret, image));
        break;
      } catch (error) {
        signal.throwIfAborted();
        agent.host.log.warn(
          { namespace, name, secretsNamespace: own, error: messageOf(error) },
          "cannot read a pull secret",
        );
        if (hasCode(error, 403)) break;
        await sleep(agent.host.clock, PAUSE, signal);
      }
    }
  }
  return logins;
}

/** A registry's error may quote what it was sent. */
function withoutSecrets(message: string, logins: readonly Login[]): string {
  return logins
    .flatMap(({ username, password }) => [Buffer.from(`${username}:${password}`).toString("base64"), password])
    .reduce((text, secret) => (secret.length < 4 ? text : text.replaceAll(secret, "***")), message);
}

async function pullOnce(agent: Agent, wanted: Wanted, signal: AbortSignal): Promise<PullResult> {
  const { entry, tag } = wanted;
  // CRI-O would try a short name at each of its search registries, and offer each the same credentials.
  const image = normalizeImage(wanted.image);
  const present = tag.imagePullPolicy === "IfNotPresent" && (await agent.runtime.imageId(image, signal));
  if (present) return { id: present };
  const logins = [...(await secretLogins(agent, wanted, signal)), ...((await agent.nodeLogins?.(image)) ?? [])];
  const { labels, annotations } = entry.sandboxConfig ?? {};
  const errors = new Set<string>();
  for (const login of logins.length > 0 ? logins : [undefined]) {
    try {
      const pull = { image, login, labels, annotations: { ...annotations, ...PULLED_BY } };
      return { id: await agent.runtime.pull(pull, signal) };
    } catch (error) {
      if (error instanceof RuntimeUnreachable || signal.aborted) throw error;
      errors.add(withoutSecrets(messageOf(error), logins));
    }
  }
  return { error: [...errors].join("; ") };
}

/** Waits out a runtime that is restarting, within the attempt's time. */
function attempt(agent: Agent, wanted: () => Wanted, limit: number, cancel: AbortSignal): Promise<PullResult> {
  return withTimeout(agent.host.clock, limit, cancel, async (signal) => {
    let error = `the pull took longer than ${Math.round(limit / 1000)} s`;
    for (; !signal.aborted; await sleep(agent.host.clock, PAUSE, signal)) {
      try {
        return await pullOnce(agent, wanted(), signal);
      } catch (cause) {
        if (signal.aborted) break;
        error = messageOf(cause);
        if (!(cause instanceof RuntimeUnreachable)) break;
      }
    }
    return { error };
  });
}

export async function pullTag(
  agent: Agent,
  wanted: () => Wanted,
  since: number,
  cancel: AbortSignal,
): Promise<PullResult> {
  const { clock } = agent.host;
  const { timeoutSeconds = 0, backoffLimit = -1, activeDeadlineSeconds } = wanted().tag.pullPolicy ?? {};
  const timeout = (timeoutSeconds > 0 ? timeoutSeconds : DEFAULT_PULL_TIMEOUT) * 1000;
  const retries = backoffLimit < 0 ? DEFAULT_BACKOFF_LIMIT : backoffLimit;
  const deadline = since + (activeDeadlineSeconds ?? Infinity) * 1000;
  for (let tried = 0; clock.now() < deadline && !cancel.aborted; tried++) {
    const outcome = await attempt(agent, wanted, Math.min(timeout, deadline - clock.now()), cancel);
    if ("id" in outcome) return outcome;
    if (tried >= retries) return { error: outcome.error.slice(0, LONGEST_MESSAGE) };
    await sleep(clock, Math.min(backoff(tried, 1000, 30_000), deadline - clock.now()), cancel);
  }
  return { error: DEADLINE_MESSAGE };
}
