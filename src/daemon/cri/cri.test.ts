import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http2";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../kube/time/clock.ts";
import { RuntimeUnreachable } from "../../workload/agent/runtime.ts";
import { encode, Message } from "./protobuf.ts";
import { CriRuntime } from "./runtime.ts";
import { Sockets } from "./sockets.ts";

const V1 = {
  "/runtime.v1.RuntimeService/Version": [[2, "containerd"]],
  "/runtime.v1.ImageService/ImageFsInfo": [],
};

function socketPath() {
  const folder = mkdtempSync(join(tmpdir(), "trimtab-cri-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return join(folder, "cri.sock");
}

/** A reply is a list of fields, a gRPC status code, or `silence`. Resolves with the function that stops the server. */
async function serve(path, replies) {
  const sessions = [];
  const server = createServer((request, response) => {
    const reply = replies[request.url] ?? 12;
    request.resume();
    if (reply === "silence") return;
    if (typeof reply === "number")
      return void response.writeHead(200, { "grpc-status": reply, "grpc-message": "no%20luck" }).end();
    response.addTrailers({ "grpc-status": 0 });
    response.end(Buffer.concat([Buffer.alloc(5), encode(reply)]));
  }).on("session", (session) => sessions.push(session));
  await once(server.listen(path), "listening");
  const stop = () => {
    for (const session of sessions) session.destroy();
    return new Promise((resolve) => server.close(resolve));
  };
  onTestFinished(stop);
  return stop;
}

async function connect(path, clock = systemClock) {
  const sockets = await Sockets.find([path], clock);
  onTestFinished(() => sockets.close());
  return { sockets, runtime: new CriRuntime(sockets) };
}

test("the wire format is that of the Protocol Buffers manual", () => {
  expect(
    encode([
      [1, 150],
      [2, "testing"],
      [3, [[1, 150]]],
    ]).toString("hex"),
  ).toBe("089601120774657374696e671a03089601");
  // A fixed64 and a fixed32 field, which are skipped, and then 2^63 - 1.
  expect(
    new Message().push(Buffer.from("110102030405060708" + "1d01020304" + "08ffffffffffffffff7f", "hex")).integer(1),
  ).toBe(2n ** 63n - 1n);
});

test("a message reads the same however it is split", () => {
  fc.assert(
    fc.property(fc.string({ unit: "binary" }), fc.integer(), fc.integer({ min: 1, max: 9 }), (text, number, size) => {
      const bytes = encode([
        [1, text],
        [300, [[2, text]]],
        [3, number],
      ]);
      const message = new Message();
      for (let at = 0; at < bytes.length; at += size) message.push(bytes.subarray(at, at + size));
      expect([message.text(1), message.message(300).text(2), message.integer(3), message.complete]).toEqual([
        text,
        text,
        BigInt(number),
        true,
      ]);
    }),
    { seed: 1 },
  );
});

test("a runtime with only v1alpha2 is named, and so is a missing socket", async () => {
  const path = socketPath();
  await expect(connect(path)).rejects.toThrow(`there is no container runtime socket at ${path}`);
  await serve(path, {
    "/runtime.v1alpha2.RuntimeService/Version": [
      [2, "containerd"],
      [3, "1.5.9"],
    ],
  });
  await expect(connect(path)).rejects.toThrow(
    `containerd 1.5.9 at ${path} offers only CRI v1alpha2. Trimtab needs CRI v1`,
  );
});

test("only the start of a huge output is kept, and the exit code after it is read", async () => {
  const path = socketPath();
  const replies = {
    ...V1,
    "/runtime.v1.RuntimeService/ExecSync": [
      [1, "o".repeat(2 ** 20)],
      [2, "err"],
      [3, 7],
    ],
  };
  await serve(path, replies);
  const { runtime } = await connect(path);
  const exec = () => runtime.exec({ container: "containerd://a", command: ["x"], seconds: 1, keep: 4 });
  expect(await exec()).toEqual({ stdout: Buffer.from("oooo"), stderr: Buffer.from("err"), exitCode: 7 });
  replies["/runtime.v1.RuntimeService/ExecSync"] = 4;
  expect(await exec()).toBe("timeout");
  expect([runtime.knows("containerd://a"), runtime.knows("cri-o://a")]).toEqual([true, false]);
});

test("a command that is never answered has timed out, unless the whole runtime is silent", async () => {
  const path = socketPath();
  const replies = { ...V1, "/runtime.v1.RuntimeService/ExecSync": "silence" };
  await serve(path, replies);
  // Only the first so many deadlines pass, and at once.
  let passing = 0;
  const after = (_, callback) => (passing-- > 0 ? systemClock.after(0, callback) : () => undefined);
  const { runtime } = await connect(path, { ...systemClock, after });
  const exec = () => runtime.exec({ container: "containerd://a", command: ["x"], seconds: 1, keep: 4 });
  passing = 1;
  expect(await exec()).toBe("timeout");
  replies["/runtime.v1.RuntimeService/Version"] = "silence";
  passing = 2;
  await expect(exec()).rejects.toThrow(RuntimeUnreachable);
});

test("an outage is told apart from a refusal, shows in health, and ends by itself", async () => {
  const path = socketPath();
  const replies = { ...V1, "/runtime.v1.RuntimeService/StopContainer": 2 };
  const stop = await serve(path, replies);
  const { sockets, runtime } = await connect(path);
  const refusal = await runtime.stop("containerd://a", 1).catch((error) => error);
  expect([refusal.message, refusal instanceof RuntimeUnreachable]).toEqual(["no luck", false]);
  await stop();
  await expect(runtime.stop("containerd://a", 1)).rejects.toThrow(RuntimeUnreachable);
  await sockets.check();
  expect(sockets.trouble()).toContain(path);
  await serve(path, replies);
  await expect.poll(() => sockets.check().then(() => sockets.trouble()), { timeout: 30_000 }).toBeUndefined();
});
