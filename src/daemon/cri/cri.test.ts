import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http2";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fromBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "#kube/time";
import { RuntimeUnreachable } from "#workload/agent/runtime";
import { ClippedMessage } from "./clipped-message.ts";
import { ExecSyncResponseSchema } from "./generated/cri_pb.ts";
import { CriRuntime } from "./runtime.ts";
import { Sockets } from "./sockets.ts";

const V1 = {
  "/runtime.v1.RuntimeService/Version": [[2, "containerd"]],
  "/runtime.v1.ImageService/ImageFsInfo": [],
};

/** Fields are given by number, as CRI defines them, so a wrong number in `cri.proto` fails a test. */
function encode(fields) {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (typeof value === "string") writer.tag(number, WireType.LengthDelimited).string(value);
    else if (Array.isArray(value)) writer.tag(number, WireType.LengthDelimited).bytes(encode(value));
    else writer.tag(number, WireType.Varint).int64(value);
  }
  return Buffer.from(writer.finish());
}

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

test("a message is clipped the same however it is split", () => {
  const cases = [fc.string({ unit: "binary" }), fc.integer(), fc.integer({ min: 1, max: 9 }), fc.nat(20)];
  fc.assert(
    fc.property(...cases, (text, exitCode, size, keep) => {
      const bytes = encode([
        [1, text],
        [300, [[2, text]]],
        [3, exitCode],
      ]);
      const message = new ClippedMessage(keep);
      for (let at = 0; at < bytes.length; at += size) message.push(bytes.subarray(at, at + size));
      const reply = fromBinary(ExecSyncResponseSchema, message.kept.finish());
      expect([Buffer.from(reply.stdout), reply.exitCode, message.complete]).toEqual([
        Buffer.from(text).subarray(0, keep),
        exitCode,
        true,
      ]);
    }),
    { seed: 1 },
  );
});

test("of the containers with one name, the newest is read", async () => {
  const path = socketPath();
  const started = 1_800_000_000_123_456_789n;
  const listed = (id, createdAt) => [
    1,
    [
      [1, id],
      [3, [[1, "web"]]],
      [6, 2],
      [7, createdAt],
    ],
  ];
  const hash = [
    13,
    [
      [1, "io.kubernetes.container.hash"],
      [2, "ff"],
    ],
  ];
  await serve(path, {
    ...V1,
    "/runtime.v1.RuntimeService/ListContainers": [listed("b", started), listed("a", started - 1n)],
    "/runtime.v1.RuntimeService/ContainerStatus": [[1, [[1, "b"], [2, [[2, 4]]], [3, 2], [5, started], [7, -1], hash]]],
  });
  const { runtime } = await connect(path);
  expect(Object.fromEntries(await runtime.containers("uid"))).toEqual({
    web: {
      id: "containerd://b",
      state: "exited",
      startedAt: 1_800_000_000_123,
      exitCode: -1,
      restartCount: 4,
      hash: 255,
    },
  });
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
