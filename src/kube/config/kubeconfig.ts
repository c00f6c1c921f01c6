import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { parse } from "yaml";
import { messageOf } from "../errors.ts";
import { isObject, parseJson } from "../json.ts";
import type { Clock } from "../time.ts";
import type { Connection, Credentials, Environment } from "./connection.ts";
import { bearerFromFile, cachedCredentials } from "./connection.ts";

interface Cluster {
  readonly server?: string;
  readonly "certificate-authority"?: string;
  readonly "certificate-authority-data"?: string;
  readonly "insecure-skip-tls-verify"?: boolean;
  readonly "tls-server-name"?: string;
  readonly "proxy-url"?: string;
}

interface Plugin {
  readonly apiVersion: string;
  readonly command: string;
  readonly args?: readonly string[] | null;
  readonly env?: readonly { readonly name: string; readonly value: string }[] | null;
  readonly provideClusterInfo?: boolean;
}

interface User {
  readonly token?: string;
  readonly tokenFile?: string;
  readonly username?: string;
  readonly password?: string;
  readonly as?: string;
  readonly "as-groups"?: string[];
  readonly "client-certificate"?: string;
  readonly "client-certificate-data"?: string;
  readonly "client-key"?: string;
  readonly "client-key-data"?: string;
  readonly "auth-provider"?: { readonly config?: { readonly "id-token"?: string } };
  readonly exec?: Plugin;
}

interface Sections {
  readonly cluster: Cluster;
  readonly user: User;
  readonly context: { readonly cluster?: string; readonly user?: string; readonly namespace?: string };
}

type Kubeconfig = { readonly "current-context"?: string } & {
  readonly [S in keyof Sections as `${S}s`]?: readonly ({ readonly name: string } & Partial<Sections>)[] | null;
};

/** A value, with the folder that its relative paths start from. */
type Located<T> = T & { readonly folder: string };

async function read(file: string): Promise<Located<Kubeconfig>> {
  try {
    const config: unknown = parse(await readFile(file, "utf8"), { prettyErrors: false, uniqueKeys: false }) ?? {};
    if (!isObject(config)) throw new Error("it is not a kubeconfig");
    return { ...config, folder: dirname(file) };
  } catch (cause) {
    throw new Error(`cannot read ${file}`, { cause });
  }
}

/** As in kubectl, the first file to define a name wins. */
function find<S extends keyof Sections>(
  configs: readonly Located<Kubeconfig>[],
  section: S,
  name: string | undefined,
): Located<Sections[S]> {
  for (const config of configs) {
    const found = config[`${section}s`]?.find((item) => item.name === name);
    if (found) return { ...(found[section] as Sections[S]), folder: config.folder };
  }
  throw new Error(`the kubeconfig has no ${section} named "${name}"`);
}

async function pem(folder: string, file: string | undefined, data: string | undefined): Promise<string | undefined> {
  if (data) return Buffer.from(data, "base64").toString();
  return file ? readFile(resolve(folder, file), "utf8") : undefined;
}

interface PluginStatus {
  readonly token?: string;
  readonly clientCertificateData?: string;
  readonly clientKeyData?: string;
  readonly expirationTimestamp?: string;
}

async function runPlugin(plugin: Located<Plugin>, cluster: Cluster, env: Environment): Promise<PluginStatus> {
  const spec = { interactive: false, cluster: plugin.provideClusterInfo ? cluster : undefined };
  const info = JSON.stringify({ apiVersion: plugin.apiVersion, kind: "ExecCredential", spec });
  const extra = Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value]));
  const command = plugin.command.includes("/") ? resolve(plugin.folder, plugin.command) : plugin.command;
  try {
    const child = spawn(command, plugin.args ?? [], {
      env: { ...env, ...extra, KUBERNETES_EXEC_INFO: info },
      stdio: ["ignore", "pipe", "inherit"],
    });
    const [output] = await Promise.all([text(child.stdout), once(child, "close")]);
    const reply = parseJson(output);
    if (child.exitCode !== 0 || !isObject(reply) || !isObject(reply.status)) throw new Error("it gave no credentials");
    return reply.status;
  } catch (error) {
    throw new Error(`the credential plugin ${plugin.command} failed: ${messageOf(error)}`);
  }
}

async function staticCredentials(user: Located<User>): Promise<Credentials> {
  const token = user.token ?? user["auth-provider"]?.config?.["id-token"];
  const basic = user.username && Buffer.from(`${user.username}:${user.password}`).toString("base64");
  return {
    cert: await pem(user.folder, user["client-certificate"], user["client-certificate-data"]),
    key: await pem(user.folder, user["client-key"], user["client-key-data"]),
    headers: {
      ...(basic && { authorization: `Basic ${basic}` }),
      ...(token && { authorization: `Bearer ${token}` }),
      ...(user.tokenFile && (await bearerFromFile(resolve(user.folder, user.tokenFile)))),
      ...(user.as && { "impersonate-user": user.as, "impersonate-group": user["as-groups"] ?? [] }),
    },
  };
}

export async function loadKubeconfig(
  files: readonly string[],
  contextName: string | undefined,
  env: Environment,
  clock: Clock,
): Promise<Connection> {
  const configs = await Promise.all(files.map(read));
  const current = contextName ?? configs.find((config) => config["current-context"])?.["current-context"];
  if (!current) throw new Error("the kubeconfig has no current context: pass --context");
  const context = find(configs, "context", current);
  const { folder, ...cluster } = find(configs, "cluster", context.cluster);
  const user: Located<User> = context.user ? find(configs, "user", context.user) : { folder };
  if (!cluster.server || !URL.canParse(cluster.server))
    throw new Error(`cluster "${context.cluster}" has no valid server`);
  return {
    server: cluster.server,
    ca: await pem(folder, cluster["certificate-authority"], cluster["certificate-authority-data"]),
    insecure: cluster["insecure-skip-tls-verify"],
    serverName: cluster["tls-server-name"],
    proxy: cluster["proxy-url"],
    namespace: context.namespace || "default",
    credentials: cachedCredentials(clock, async () => {
      const own = await staticCredentials(user);
      if (!user.exec) return { credentials: own, expires: clock.now() + 60_000 };
      const got = await runPlugin({ ...user.exec, folder: user.folder }, cluster, env);
      const headers = { ...own.headers, ...(got.token && { authorization: `Bearer ${got.token}` }) };
      return {
        credentials: { headers, cert: got.clientCertificateData ?? own.cert, key: got.clientKeyData ?? own.key },
        expires: got.expirationTimestamp ? Date.parse(got.expirationTimestamp) : Infinity,
      };
    }),
  };
}
