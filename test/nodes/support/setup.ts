import { setTimeout } from "node:timers/promises";
import { logTail, processNames } from "#sandbox/processes";
import { run, succeeds } from "../../support/run.ts";
import { IMAGE, layout, release } from "./helm.ts";
import { IDLE, publishImage } from "./images.ts";
import { REGISTRY, startApiServer, startNode, startRegistry } from "./machines.ts";

const NODES = [1, 2];
const kubectl = (...args) =>
  succeeds(
    run(layout.kubectl, [`--kubeconfig=${layout.kubeconfig}`, `--cache-dir=${layout.state("kubectl")}`, ...args]),
  );

async function until(step) {
  for (const deadline = Date.now() + 180_000; ; await setTimeout(250)) {
    try {
      return await step();
    } catch (cause) {
      if (Date.now() < deadline) continue;
      const logs = processNames(layout).map((name) => `${name}:\n${logTail(layout, name)}`);
      throw new Error(`the cluster did not start\n${logs.join("\n")}`, { cause });
    }
  }
}

/** One cluster for all files, with the chart installed. Nothing needs stopping: it all ends with the PID namespace. */
export default async function setup() {
  const startControllers = await startApiServer(layout);
  await startRegistry(layout);
  await until(() => publishImage("pause:v1", IDLE));
  for (const tag of ["v1", "v2"]) await publishImage(`web:${tag}`);
  await publishImage("web:broken", "exit 1");
  await until(() => kubectl("get", "--raw=/readyz"));
  await startControllers();
  for (const index of NODES) await startNode(layout, index);
  const image = ["scripts/image.js", `--push=${REGISTRY}`, `--tag=${IMAGE.tag}`, "--builder=local", "--plain-http"];
  console.log((await succeeds(run(process.execPath, image))).split("\n")[0]);
  for (const index of NODES) await until(() => kubectl("wait", "--for=condition=Ready", `node/node-${index}`));
  await release("install", "--timeout=3m").catch(async (cause) => {
    const state = await kubectl("-n", "kruise-system", "describe", "pods");
    const log = await kubectl("-n", "kruise-system", "logs", "deployment/kruise-controller-manager").catch(String);
    throw new Error(`the chart did not become ready\n${state}\n${log}`, { cause });
  });
}
