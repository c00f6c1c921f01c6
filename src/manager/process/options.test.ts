import { Command } from "commander";
import { expect, test } from "vitest";
import { FEATURES } from "../features.ts";
import { declareOptions, readOptions } from "./options.ts";

function read(words, env = {}) {
  const command = declareOptions(new Command().exitOverride().configureOutput({ writeErr: () => undefined }), FEATURES);
  return readOptions(command.parse(words, { from: "user" }), FEATURES, env);
}

test("OpenKruise's command line is accepted, and the flags without effect are named", () => {
  const options = read(
    `--metrics-addr=:8081 --health-probe-addr=:8001 --logtostderr=true --leader-election-namespace=locks --v=5
     --feature-gates=ImagePullJobGate=true --sync-period=0 --enable-pprof --cloneset-workers 10 --rest-config-qps=30
     --webhook-initialize-timeout=2m`.split(/\s+/),
  );
  expect(options).toMatchObject({
    logLevel: "debug",
    metricsAddress: { port: 8081 },
    election: { namespace: "locks" },
    rateLimit: { perSecond: 30 },
    startUpLimit: 120_000,
    inertFlags: ["cloneset-workers", "logtostderr", "enable-pprof", "sync-period"],
  });
  expect(() => read(["--no-such-flag"])).toThrow("unknown option");
});

test("OpenKruise's environment says where certificates live and when they are renewed", () => {
  expect(read([], { SECRET_NAME: "s", SERVICE_NAME: "v", CERTS_RENEW_BEFORE: "2m" }).certificates).toMatchObject({
    folder: undefined,
    secret: "s",
    service: "v",
    renewBefore: 60 * 86_400_000,
  });
  expect(read([], { WEBHOOK_HOST: "127.0.0.1", WEBHOOK_CERT_DIR: "/certs" }).certificates.folder).toBe("/certs");
  expect(() => read([], { CERTS_RENEW_BEFORE: "soon" })).toThrow("CERTS_RENEW_BEFORE");
  expect(() => read([], { WEBHOOK_CERT_WRITER: "vault" })).toThrow("WEBHOOK_CERT_WRITER");
  expect(read([], { CUSTOM_RESOURCE_ENABLE: "CloneSet" }).gates.PodWebhook).toBe(false);
});

test("a feature's duration flag refuses what is no duration", () => {
  expect(read(["--nodeimage-creation-delay=1m"]).flags["nodeimage-creation-delay"]).toBe("1m");
  expect(() => read(["--nodeimage-creation-delay=60"])).toThrow(/nodeimage-creation-delay.*Expected a duration/);
});

test("only the controllers that say so can be sharded", () => {
  expect(read(["--skip-controllers=cloneset-controller"]).sharding.controllers).toEqual(["cloneset-controller"]);
  const names = "advancedcronjob broadcastjob cloneset daemonset statefulset uniteddeployment".split(" ");
  expect(() => read(["--skip-controllers=sidecarset-controller"])).toThrow(
    `these can: ${names.map((name) => `${name}-controller`).join(", ")}`,
  );
});

test("the namespaces searched for other managers always include those of the manager and its Lease", () => {
  const { otherManagers } = read(["--rival-namespaces=a,b", "--leader-election-namespace=locks"]);
  expect(otherManagers).toEqual({ namespaces: ["a", "b", "kruise-system", "locks"], followWebhooks: false });
  expect(() => read(["--rival-namespaces=a, b"])).toThrow(/rival-namespaces.*separated by commas/);
});

test("--allow-privileged reaches admission, and is not among the flags without effect", () => {
  expect(read([]).flags["allow-privileged"]).toBe(true);
  expect(read(["--allow-privileged=false"])).toMatchObject({ flags: { "allow-privileged": false }, inertFlags: [] });
  expect(() => read(["--allow-privileged=never"])).toThrow("Expected true or false");
});

test("the agents' namespace comes from its flag, or else from OpenKruise's variable", () => {
  const chosen = (words, name) => read(words, { KRUISE_DAEMON_CONFIG_NS: name }).flags["daemon-config-namespace"];
  expect([chosen([], ""), chosen([], "pulls")]).toEqual(["kruise-daemon-config", "pulls"]);
  expect(chosen(["--daemon-config-namespace=flagged"], "pulls")).toBe("flagged");
  expect(() => chosen([], "a/b")).toThrow('KRUISE_DAEMON_CONFIG_NS: "a/b" is not the name of a namespace');
});
