/** Registry credentials that come with the agent: a Docker config file, and the kubelet's kind of provider plugins. */
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { TypeOf } from "#api/fields";
import { list, object } from "#api/schema";
import { shapeProblems } from "#api/schema-check";
import { loginsIn, loginsInConfig, registryMatches } from "#features/images/agent/logins";
import type { Environment } from "#kube/config/connection";
import { messageOf } from "#kube/errors";
import { describeProblem, invalid, type Problem } from "#kube/problem";
import { parseDuration } from "#kube/time";
import type { Host } from "#runtime/context";
import type { Login } from "#workload/agent/runtime";
import { CredentialPlugin, PROVIDER, type Provider } from "./credential-plugin.ts";

const CONFIG = object("", { providers: list("", PROVIDER) });

export interface PluginOptions {
  readonly pluginConfigFile: string;
  readonly pluginBinDir: string;
}

function readIfThere(file: string): Promise<string> {
  return readFile(file, "utf8").catch(() => "");
}

function durationProblems({ defaultCacheDuration: written = "0s" }: Provider, i: number): Problem[] {
  const field = `providers[${i}].defaultCacheDuration`;
  return (parseDuration(written) ?? -1) < 0 ? [invalid(field, written, "must be a duration such as 10m")] : [];
}

async function readProviders(file: string): Promise<readonly Provider[]> {
  const written = await readIfThere(file);
  if (!written) return [];
  // A pretty error quotes the lines around it, and a provider's env may hold a key.
  const config = (await import("yaml")).parse(written, { prettyErrors: false }) as TypeOf<typeof CONFIG>;
  const problem = shapeProblems(CONFIG, config, "")[0] ?? config.providers.flatMap(durationProblems)[0];
  if (problem) throw new Error(describeProblem(problem));
  return config.providers;
}

export async function nodeLogins(
  { pluginConfigFile: file, pluginBinDir }: PluginOptions,
  env: Environment,
  host: Pick<Host, "clock" | "log">,
): Promise<(image: string) => Promise<Login[]>> {
  // The agent's other work, such as liveness probes, must not stop for a mistake in this file.
  const providers = await readProviders(file).catch((error: unknown) => {
    host.log.error({ file, error: messageOf(error) }, "the credential providers' file is faulty, so no plugin is used");
    return [];
  });
  const plugins = providers.map((provider) => new CredentialPlugin(provider, pluginBinDir, env, host));
  const dockerConfig = join(env.DOCKER_CONFIG ?? join(env.HOME ?? "/", ".docker"), "config.json");
  return async (image) => {
    const matching = plugins.filter(({ provider }) =>
      provider.matchImages.some((pattern) => registryMatches(pattern, image)),
    );
    const provided = await Promise.all(matching.map((plugin) => plugin.authFor(image)));
    return [
      ...loginsInConfig(await readIfThere(dockerConfig), image),
      ...provided.flatMap((auth) => loginsIn(auth, image)),
    ];
  };
}
