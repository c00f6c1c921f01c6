/** The life of the webhook certificate, as pure steps over what is stored. */
import { createPrivateKey, X509Certificate } from "node:crypto";
import { isIP } from "node:net";

export const DAY = 86_400_000;
const LIFETIME = 3650 * DAY;

/** Both in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** What a webhook server presents, and the authorities that the API server must trust for it. */
export interface ServingCertificate {
  readonly authority: KeyPair;
  readonly serving: KeyPair;
  /** Published ahead of its use, so that the API server trusts it before any replica depends on it. */
  readonly next?: KeyPair;
  /** Still published, for replicas that have not loaded the new serving certificate. */
  readonly previous?: string;
}

export interface Renewal {
  readonly hosts: readonly string[];
  readonly now: number;
  readonly renewBefore: number;
  /** Someone asked for a new authority. */
  readonly rotate?: boolean;
  /** The stored authorities have been published for long enough that every API server has them. */
  readonly trusted?: boolean;
  /** They have been stored for long enough that every replica has loaded them. */
  readonly loaded?: boolean;
}

export function expiryOf(cert: string): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

/** The pair, if both parts can be read and belong together. */
export function keyPair(cert: string | undefined, key: string | undefined): KeyPair | undefined {
  try {
    return cert && key && new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)) ? { cert, key } : undefined;
  } catch {
    return undefined;
  }
}

/** Every authority to publish. */
export function bundleOf({ authority, next, previous }: ServingCertificate): string {
  return [authority.cert, next?.cert, previous].flatMap((cert) => (cert ? `${cert.trim()}\n` : [])).join("");
}

function serves({ authority, serving }: ServingCertificate, hosts: readonly string[]): boolean {
  const certificate = new X509Certificate(serving.cert);
  const covers = (host: string): boolean =>
    (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)) !== undefined;
  return certificate.verify(new X509Certificate(authority.cert).publicKey) && hosts.every(covers);
}

/**
 * The next step, or the same value if none is due. An authority is replaced in three steps, after each of which the
 * old and the new serving certificate are both trusted: publish the new one, sign with it, withdraw the old one.
 */
export async function renewed(old: ServingCertificate | undefined, renewal: Renewal): Promise<ServingCertificate> {
  const { hosts, now, renewBefore } = renewal;
  const validity = { from: now, until: now + Math.max(LIFETIME, 4 * renewBefore) };
  const newAuthority = async (): Promise<KeyPair> =>
    (await import("./issue.ts")).issueAuthority(`trimtab-webhook-ca@${now}`, validity);
  const under = async (authority: KeyPair): Promise<ServingCertificate> => {
    const { issueCertificate } = await import("./issue.ts");
    return {
      authority,
      serving: await issueCertificate(authority, { commonName: "trimtab-webhook", hosts }, validity),
    };
  };
  if (!old || expiryOf(old.authority.cert) <= now) return under(old?.next ?? (await newAuthority()));
  if (old.next && renewal.trusted) return { ...(await under(old.next)), previous: old.authority.cert };
  if (expiryOf(old.serving.cert) <= now + renewBefore || !serves(old, hosts))
    return { ...old, ...(await under(old.authority)) };
  if (old.previous) return renewal.loaded ? { ...old, previous: undefined } : old;
  const ending = expiryOf(old.authority.cert) <= now + renewBefore;
  return !old.next && (ending || renewal.rotate) ? { ...old, next: await newAuthority() } : old;
}
