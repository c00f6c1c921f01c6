/** An operator's pod whose proxy runs as a process on this machine. */
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { parse } from "yaml";
import { VIRTUAL_APPS } from "#api/mesh/virtual-app";
import { Client } from "#kube/client/client";
import { HttpTransport } from "#kube/client/http";
import { findConnection } from "#kube/config/connection";
import { NAMESPACES, PODS } from "#kube/resource";
import { systemClock } from "#kube/time";
import { launch, recordOf, stop } from "#sandbox/processes";
import { condition, eventually, Namespace } from "../cluster.ts";
import { run, start, TRIMTAB } from "../run.ts";

/** Starts one of a sandbox's programs again, with more flags. */
export async function relaunch(layout, name, flags) {
  const program = recordOf(layout, name);
  await stop(layout, name, 10_000);
  await launch(layout, name, { ...program, args: [...program.args, ...flags] });
}

/** Namespaces with the label `shard: canary` go to that subset. Only those made by `tenant` take part. */
export function virtualApp(home, { route = {}, configuration = {}, match } = {}) {
  return {
    apiVersion: "ctrlmesh.kruise.io/v1alpha1",
    kind: "VirtualApp",
    metadata: { name: "operator" },
    spec: {
      selector: { matchLabels: { app: "operator" } },
      configuration: { controller: { leaderElectionName: "operator" }, ...configuration },
      route: {
        globalLimits: [{ namespaceSelector: { matchLabels: { mesh: home.name } } }],
        subRules: [{ name: "canary", match: [match ?? { namespaceSelector: { matchLabels: { shard: "canary" } } }] }],
        ...route,
      },
      subsets: [{ name: "canary", labels: { subset: "canary" }, routeRules: ["canary"] }],
    },
  };
}

export const assign = (ns, labels) => ns.client.patch(NAMESPACES, { name: ns.name }, { metadata: { labels } });

export async function tenant(home, shard) {
  const ns = await Namespace.create(home.layout);
  home.lifetime.signal.addEventListener("abort", () => void ns.close());
  await assign(ns, { mesh: home.name, shard });
  return ns;
}

/** Waits until every proxy has applied a route with these numbers of namespaces and no hand-over is under way. */
export function routed(home, counts) {
  return eventually(async () => {
    const app = await home.get(VIRTUAL_APPS, "operator");
    const { subsets, route, observedGeneration } = app.status;
    expect(observedGeneration).toBe(app.metadata.generation);
    expect(subsets.map(({ namespaces, appliedRoute }) => [namespaces, appliedRoute])).toEqual(
      counts.map((count) => [count, route]),
    );
    expect(condition(app, "Settled").reason).not.toBe("HandOver");
    return app;
  });
}

export class Operator {
  /** With no `nodeName` a hand-over does not wait for the pod. */
  static async start(home, subset, { flags = [], container = {}, ...spec } = {}) {
    const self = new Operator();
    const name = `operator-${subset}`;
    const dir = home.layout.state(`${home.name}-${name}`);
    await mkdir(join(dir, "private"), { recursive: true });
    const pod = await home.create(PODS, {
      metadata: { name, labels: { app: "operator", subset } },
      spec: { nodeName: "elsewhere", containers: [{ name: "operator", image: "operator:v1", ...container }], ...spec },
    });
    const real = parse(await readFile(home.layout.kubeconfig, "utf8"));
    real.contexts[0].context.namespace = home.name;
    await writeFile(join(dir, "real"), JSON.stringify(real));
    Object.assign(self, { home, pod, dir, kubeconfig: join(dir, "kubeconfig") });
    self.proxy = self.spawn(
      process.execPath,
      [
        ...[TRIMTAB, "proxy", "--virtual-app=operator", `--kubeconfig=${join(dir, "real")}`],
        ...[`--shared-dir=${dir}`, `--private-dir=${join(dir, "private")}`],
        ...["--port=0", "--webhook-addr=127.0.0.1:0", "--health-addr=127.0.0.1:0", ...flags],
      ],
      { POD_UID: pod.metadata.uid },
    );
    self.ports = await eventually(() => {
      expect(self.proxy.output.stderr).toContain('"ready"');
      return JSON.parse(self.proxy.output.stderr.split("\n").find((line) => line.includes('"ready"')));
    });
    const cluster = { server: `https://127.0.0.1:${self.ports.port}`, "certificate-authority": join(dir, "ca.crt") };
    const config = {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "proxy", cluster }],
      users: [{ name: "proxy", user: { tokenFile: join(dir, "token") } }],
      contexts: [{ name: "proxy", context: { cluster: "proxy", user: "proxy" } }],
      "current-context": "proxy",
    };
    await writeFile(self.kubeconfig, JSON.stringify(config));
    self.http = new HttpTransport(await findConnection({ kubeconfig: self.kubeconfig }, {}, systemClock), "operator");
    self.client = new Client(self.http, systemClock);
    home.lifetime.signal.addEventListener("abort", () => void self.http.close());
    const status = { phase: "Running", podIP: "127.0.0.1", conditions: [{ type: "Ready", status: "True" }] };
    await home.patch(PODS, name, { status }, { subresource: "status" });
    return self;
  }

  /** A process that ends with the test. */
  spawn(command, args, env) {
    const started = start(command, args, { env });
    this.home.lifetime.signal.addEventListener("abort", () => started.child.kill("SIGKILL"));
    return started;
  }

  kubectlArgs = (args) => [`--kubeconfig=${this.kubeconfig}`, `--cache-dir=${join(this.dir, "cache")}`, ...args];
  tryKubectl = (...args) => run(this.home.layout.kubectl, this.kubectlArgs(args));

  async metric(series) {
    const text = await (await fetch(`http://127.0.0.1:${this.ports.healthPort}/metrics`)).text();
    const line = text.split("\n").find((each) => each.startsWith(`${series} `));
    return Number(line?.split(" ").at(-1) ?? 0);
  }
}
