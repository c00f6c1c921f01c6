/** The service account that the operator sees: the proxy's own authority, and a token that only the proxy honours. */
import { createHash, randomBytes } from "node:crypto";
import { readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Connection } from "#kube/config/connection";
import { parseJson } from "#kube/json";
import { DAY, type KeyPair } from "#runtime/certificates/certificates";
import { writePrivate } from "#runtime/certificates/stores";

interface Secrets {
  readonly authority: string;
  readonly keys: KeyPair;
  readonly token: string;
}

export interface Folders {
  /** The operator mounts it where it expects its service account. */
  readonly sharedDir: string;
  /** The proxy's alone. It outlives the container, because the operator does not read the authority twice. */
  readonly privateDir: string;
}

async function newSecrets(now: number): Promise<Secrets> {
  const { issueAuthority, issueCertificate } = await import("#runtime/certificates/issue");
  const validity = { from: now, until: now + 3650 * DAY };
  const authority = await issueAuthority("ctrlmesh-proxy-ca", validity);
  const subject = { commonName: "ctrlmesh-proxy", hosts: ["127.0.0.1", "localhost"] };
  const keys = await issueCertificate(authority, subject, validity);
  return { authority: authority.cert, keys, token: randomBytes(32).toString("base64url") };
}

/** Comparing digests gives no hint of how much of a guess was right. */
const digestOf = (text: string): string => createHash("sha256").update(text).digest("base64");

export class Identity {
  /** The newest last. The operator may go on with the one before for a minute. */
  private accepted: readonly string[] = [];

  private constructor(
    private readonly folders: Folders,
    private readonly secrets: Secrets,
    /** An earlier proxy has served this pod. */
    readonly restarted: boolean,
  ) {}

  static async load(folders: Folders, now: number): Promise<Identity> {
    const text = await readFile(join(folders.privateDir, "identity.json"), "utf8").catch(() => undefined);
    const stored = parseJson(text) as Secrets | undefined;
    return new Identity(folders, stored ?? (await newSecrets(now)), stored !== undefined);
  }

  get keys(): KeyPair {
    return this.secrets.keys;
  }

  accepts(authorization = ""): boolean {
    return this.accepted.includes(digestOf(authorization));
  }

  async publish(namespace: string): Promise<void> {
    await writePrivate(join(this.folders.privateDir, "identity.json"), JSON.stringify(this.secrets));
    await this.share("ca.crt", this.secrets.authority);
    await this.share("namespace", namespace);
    await this.give(this.secrets.token);
  }

  /** For an operator that needs its real token elsewhere. Call it again now and then, since tokens rotate. */
  async giveRealToken(connection: Connection): Promise<void> {
    const authorization = (await connection.credentials(false)).headers?.authorization;
    if (typeof authorization !== "string") throw new Error("--share-token: the proxy has no token to share");
    await this.give(authorization.replace(/^Bearer /, ""));
  }

  private async give(token: string): Promise<void> {
    const digest = digestOf(`Bearer ${token}`);
    if (this.accepted.at(-1) === digest) return;
    this.accepted = [...this.accepted.slice(-1), digest];
    await this.share("token", token);
  }

  /** The operator may run as any user. */
  private async share(name: string, content: string): Promise<void> {
    const file = join(this.folders.sharedDir, name);
    await writeFile(`${file}.tmp`, content, { mode: 0o644 });
    await rename(`${file}.tmp`, file);
  }
}
