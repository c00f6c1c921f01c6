import { Option } from "commander";
import { PROXY_PORTS } from "#api/mesh/table";
import { sleep, systemClock } from "#kube/time";
import { parsed } from "#manager/process/flags";
import type { ProxyOptions } from "#proxy/proxy";
import { type ListenAddress, parseListenAddress } from "#runtime/http/listen";
import type { Declare } from "../invocation.ts";

const address = parsed(parseListenAddress, "HOST:PORT or :PORT");

function listening(flag: string, description: string, port: number): Option {
  return new Option(`--${flag} <address>`, description).argParser(address).default({ port }, `:${port}`);
}

async function untilReady({ port }: ListenAddress, signal: AbortSignal): Promise<void> {
  const isReady = (): Promise<boolean> =>
    fetch(`http://127.0.0.1:${port}/readyz`, { signal }).then(
      ({ ok }) => ok,
      () => false,
    );
  while (!(await isReady())) {
    signal.throwIfAborted();
    await sleep(systemClock, 200, signal);
  }
}

export const declare: Declare = (command, { env, signal }) => {
  command
    .option("--virtual-app <name>", "the VirtualApp, in the pod's namespace")
    .option("--shared-dir <folder>", "where to write the service account that the operator sees")
    .option("--private-dir <folder>", "where to keep the proxy's own keys")
    .option("--cert-dir <folder>", "the operator's webhook certificate; with it, reviews are routed")
    .option("--share-token", "give the operator the real token")
    .option("--kubeconfig <file>", "kubeconfig to use, whose namespace is the pod's (default: the service account)")
    .option("--port <port>", "where to serve the API on loopback", (text) => address(`:${text}`).port, PROXY_PORTS.api)
    .addOption(listening("webhook-addr", "where to take reviews", PROXY_PORTS.webhook))
    .addOption(listening("health-addr", "where to serve /readyz and /metrics", PROXY_PORTS.health))
    .option("--wait", "only wait until the pod's proxy is ready")
    .addHelpText("after", "\nThe manager adds this to the pods of a VirtualApp, with the pod's UID in POD_UID.")
    .action(
      async (
        given: Partial<ProxyOptions> & Pick<ProxyOptions, "port" | "webhookAddr" | "healthAddr"> & { wait?: boolean },
      ) => {
        if (given.wait) return untilReady(given.healthAddr, signal);
        const { virtualApp, sharedDir, privateDir } = given;
        const podUid = env.POD_UID;
        if (!virtualApp || !sharedDir || !privateDir || !podUid)
          throw new Error("--virtual-app, --shared-dir, --private-dir and the variable POD_UID are all needed");
        const { runProxy } = await import("#proxy/proxy");
        await runProxy({ ...given, virtualApp, sharedDir, privateDir, podUid }, env, signal);
      },
    );
};
