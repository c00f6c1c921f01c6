import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { layer } from "../../../scripts/image/layers.js";
import { push } from "../../../scripts/image/registry.js";
import { REGISTRY } from "./machines.ts";

export const IDLE = "trap 'exit 0' TERM; sleep 86400 & wait";
/** Answers on port 80 with the image's name. */
const SERVE = `mkdir -p /www; echo "$IMAGE" >/www/index.html; httpd -h /www; ${IDLE}`;

let busybox;

/**
 * Publishes BusyBox, running a shell script, so that pods can pull it as `NAME:TAG`, or by any of `otherTags`.
 * A node keeps an image for the whole suite and reports it by any name that it has pulled, so share none that has two.
 */
export async function publishImage(image, script = SERVE, otherTags = []) {
  busybox ??= layer((root) => {
    mkdirSync(join(root, "tmp"));
    cpSync("/bin/busybox", join(root, "bin/busybox"), { dereference: true });
    for (const applet of execFileSync("/bin/busybox", ["--list"], { encoding: "utf8" }).trim().split("\n"))
      if (applet !== "busybox") symlinkSync("busybox", join(root, "bin", applet));
  });
  const [name, firstTag] = image.split(":");
  const config = { Env: ["PATH=/bin", `IMAGE=${image}`], Cmd: ["/bin/sh", "-c", script] };
  for (const tag of [firstTag, ...otherTags])
    await push({ repository: `${REGISTRY}/library/${name}`, tag, layers: [busybox], config, plainHttp: true });
}
