/** One of the kubelet's kind of credential provider plugins, with the kubelet's cache of its replies. */
import { execFile } from "node:child_process";
import { basename, join } from "node:path";
import type { TypeOf } from "#api/fields";
import { list, object, optional, text } from "#api/schema";
import type { Environment } from "#kube/config/connection";
import { parseImage } from "#kube/image";
import { isObject, type JsonObject, parseJson } from "#kube/json";
import { parseDuration } from "#kube/time";
import type { Host } from "#runtime/context";

export const PROVIDER = object("", {
  name: text(),
  apiVersion: text(),
  matchImages: list("", text()),
  defaultCacheDuration: optional(text()),
  args: optional(list("", text())),
  env: optional(list("", object("", { name: text(), value: text() }))),
});
export type Provider = TypeOf<typeof PROVIDER>;

const TIME_LIMIT = 60_000;

/** By `cacheKeyType`, the most specific first. The kubelet's image has no tag, so one reply serves a whole repository. */
function cacheKeys(repository: string): Map<unknown, string> {
  return new Map([
    ["Image", `image ${repository}`],
    ["Registry", `registry ${repository.split("/")[0]}`],
    ["Global", "global"],
  ]);
}

export class CredentialPlugin {
  private readonly replies = new Map<string, { readonly auth: unknown; readonly until: number }>();
  /** By repository: which other images a reply is for is not known until it has come. */
  private readonly runs = new Map<string, Promise<unknown>>();

  constructor(
    readonly provider: Provider,
    private readonly folder: string,
    private readonly env: Environment,
    private readonly host: Pick<Host, "clock" | "log">,
  ) {}

  /** Its map of registries to credentials. Undefined if it has failed, which is not remembered. */
  async authFor(image: string): Promise<unknown> {
    const { repository } = parseImage(image);
    for (const [key, { until }] of this.replies) if (until <= this.host.clock.elapsed()) this.replies.delete(key);
    const cached = [...cacheKeys(repository).values()].map((key) => this.replies.get(key)).find(Boolean);
    if (cached) return cached.auth;
    const run =
      this.runs.get(repository) ?? this.refresh(image, repository).finally(() => this.runs.delete(repository));
    this.runs.set(repository, run);
    return run;
  }

  private async refresh(image: string, repository: string): Promise<unknown> {
    const reply = await this.run(image);
    // With no key there is nothing to cache it under, but it is good for this pull.
    if (reply?.cacheKeyType === undefined) return reply?.auth;
    const { name, defaultCacheDuration = "0s" } = this.provider;
    const key = cacheKeys(repository).get(reply.cacheKeyType);
    const written = reply.cacheDuration ?? defaultCacheDuration;
    const lifetime = typeof written === "string" ? parseDuration(written) : undefined;
    if (key === undefined || lifetime === undefined) {
      const error = key
        ? "cacheDuration must be a duration such as 10m"
        : "cacheKeyType must be Image, Registry or Global";
      this.host.log.warn({ plugin: name, image, error }, "a credential plugin's answer is discarded");
      return undefined;
    }
    if (lifetime > 0) this.replies.set(key, { auth: reply.auth, until: this.host.clock.elapsed() + lifetime });
    return reply.auth;
  }

  private run(image: string): Promise<JsonObject | undefined> {
    const { name, apiVersion, args = [], env: extra = [] } = this.provider;
    const settings = {
      timeout: TIME_LIMIT,
      // Every pull of the repository waits for this run, so it must end.
      killSignal: "SIGKILL",
      env: { ...this.env, ...Object.fromEntries(extra.map((each) => [each.name, each.value])) },
    } as const;
    return new Promise((resolve) => {
      const child = execFile(join(this.folder, basename(name)), args, settings, (error, stdout, stderr) => {
        const reply = error ? undefined : parseJson(stdout);
        if (isObject(reply)) return resolve(reply);
        // Its standard output may hold a password. Its errors are logged, as the kubelet logs them.
        const fields = { plugin: name, image, code: error?.code, stderr: stderr.trim().slice(-1024) };
        this.host.log.warn(fields, "a credential plugin gave no answer");
        resolve(undefined);
      });
      child.stdin
        ?.on("error", () => undefined)
        .end(JSON.stringify({ apiVersion, kind: "CredentialProviderRequest", image }));
    });
  }
}
