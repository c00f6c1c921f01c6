/** A sandbox's manager as two replicas behind one address. The second one's watches can be held back. */

import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer as httpServer } from "node:http";
import { connect, createServer as tcpServer } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { HttpTransport } from "#kube/client/http";
import { findConnection } from "#kube/config/connection";
import { systemClock } from "#kube/time";
import { freePort } from "#sandbox/layout";
import { launch, recordOf, signalProcess, stop } from "#sandbox/processes";

const LOOPBACK = "127.0.0.1";
const NAMES = ["manager", "manager-2"];

async function listening(server, port) {
  await once(server.listen(port, LOOPBACK), "listening");
  return server;
}

export class Replicas {
  /** The replicas, by index, that get new connections. */
  #serving = [0, 1];
  #sockets = new Set();
  #turn = 0;
  /** While set, the events that the second replica has not been given. */
  #held;

  static async start(layout, flags = []) {
    const self = new Replicas();
    const taken = [];
    for (let i = 0; i < 7; i++) taken.push(await freePort(taken));
    const ports = NAMES.map((_, i) => ({ webhook: taken[3 * i], metrics: taken[3 * i + 1], health: taken[3 * i + 2] }));
    const program = recordOf(layout, "manager");
    const connection = await findConnection({ kubeconfig: layout.state("manager.kubeconfig") }, {}, systemClock);
    Object.assign(self, { layout, ports, program, flags, upstream: new HttpTransport(connection, "kruise-manager") });
    const config = {
      clusters: [{ name: "relay", cluster: { server: `http://${LOOPBACK}:${taken[6]}` } }],
      users: [{ name: "relay", user: {} }],
      contexts: [{ name: "relay", context: { cluster: "relay", user: "relay" } }],
      "current-context": "relay",
    };
    await writeFile(layout.state("relay.kubeconfig"), JSON.stringify(config));
    await stop(layout, "manager", 10_000);
    self.relay = await listening(
      httpServer((request, response) => void self.#relay(request, response)),
      taken[6],
    );
    self.balancer = await listening(
      tcpServer({ noDelay: true }, (socket) => self.#balance(socket)),
      (await layout.ports()).webhook,
    );
    for (const i of [0, 1]) await self.launch(i);
    return self;
  }

  async launch(i) {
    const { webhook, metrics, health } = this.ports[i];
    const args = [
      ...this.program.args,
      ...this.flags,
      `--webhook-port=${webhook}`,
      `--metrics-addr=${LOOPBACK}:${metrics}`,
      `--health-probe-addr=${LOOPBACK}:${health}`,
      ...(i === 1 ? [`--kubeconfig=${this.layout.state("relay.kubeconfig")}`] : []),
    ];
    await launch(this.layout, NAMES[i], { ...this.program, args });
    const deadline = performance.now() + 60_000;
    while (!(await fetch(`http://${LOOPBACK}:${health}/readyz`).catch(() => undefined))?.ok) {
      if (performance.now() > deadline) throw new Error(`${NAMES[i]} is not ready; see ${this.layout.log(NAMES[i])}`);
      await sleep(50);
    }
  }

  /** With a `timeout` of 0 it is killed. */
  stop = (i, timeout) => stop(this.layout, NAMES[i], timeout);

  signal(name) {
    for (const each of NAMES) signalProcess(this.layout, each, name);
  }

  /** The sum of the series that start with this text, on each replica. */
  metric(prefix) {
    return Promise.all(
      this.ports.map(async ({ metrics }) => {
        const lines = (await (await fetch(`http://${LOOPBACK}:${metrics}/metrics`)).text()).split("\n");
        return lines
          .filter((line) => line.startsWith(prefix))
          .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
      }),
    );
  }

  /** Sends admission to these replicas only. It resolves once the API server has let go of its old connections. */
  async serveFrom(...indexes) {
    this.#serving = indexes;
    await Promise.all(
      [...this.#sockets].map((socket) => new Promise((resolve) => socket.once("close", resolve).end())),
    );
  }

  holdWatches() {
    this.#held = [];
  }

  /** Returns how many events were held. */
  releaseWatches() {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const deliver of held) deliver();
    return held.length;
  }

  async close() {
    this.signal("SIGCONT");
    await Promise.all([this.stop(0, 5000), this.stop(1, 5000)]);
    for (const socket of this.#sockets) socket.destroy();
    this.balancer.close();
    this.relay.close();
    this.relay.closeAllConnections();
    await this.upstream.close();
  }

  #balance(socket) {
    const { webhook: port } = this.ports[this.#serving[this.#turn++ % this.#serving.length]];
    const replica = connect({ host: LOOPBACK, port, noDelay: true });
    this.#sockets.add(socket);
    const end = () => {
      this.#sockets.delete(socket);
      socket.destroy();
      replica.destroy();
    };
    for (const side of [socket, replica]) side.on("error", end).on("close", end);
    socket.pipe(replica).pipe(socket);
  }

  async #relay(request, response) {
    const { pathname: path, searchParams } = new URL(request.url, "http://relay");
    const { method, headers } = request;
    const call = {
      method,
      path,
      query: Object.fromEntries(searchParams),
      contentType: headers["content-type"],
      accept: headers.accept,
    };
    try {
      if (!call.query.watch) {
        const sent = await text(request);
        const { code, body } = await this.upstream.send({ ...call, body: sent ? JSON.parse(sent) : undefined });
        return void response.writeHead(code).end(JSON.stringify(body));
      }
      const closed = new AbortController();
      response.on("close", () => closed.abort()).flushHeaders();
      const pass = (deliver) => (this.#held ? this.#held.push(deliver) : deliver());
      await this.upstream.stream(
        call,
        (line) => pass(() => response.write(`${JSON.stringify(line)}\n`)),
        closed.signal,
      );
      pass(() => response.end());
    } catch {
      response.destroy();
    }
  }
}
