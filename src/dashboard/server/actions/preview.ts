/** `trimtab check` and `trimtab plan` for a manifest that the page has sent. */
import { checkInput, schemaErrors } from "#inspect/check/check";
import { assumedSettings } from "#inspect/cluster/installation";
import { manifestsOf, readStream } from "#inspect/manifests/documents";
import { forecast } from "#inspect/plan/forecast";
import { MOST_WAVES } from "#inspect/plan/limits";
import type { Client } from "#kube/client/client";
import type { Workers } from "#runtime/context";
import type { Preview } from "../../protocol.ts";
import { part } from "../failure.ts";
import { lookingOnly } from "./confined.ts";
import { planText } from "./plan-text.ts";

/** `file` is only what the problems call it. `namespace` is for objects that name none. */
export async function preview(
  { client, workers }: { readonly client: Client; readonly workers: Workers },
  {
    body,
    file,
    namespace,
  }: { readonly body: AsyncIterable<Buffer>; readonly file: string; readonly namespace: string },
): Promise<Preview> {
  const input = await readStream(file, body);
  const check = checkInput(input, assumedSettings(undefined));
  if (check.problems.some(({ severity }) => severity === "error")) return { check };
  const plan = await part(async () =>
    planText(await forecast(lookingOnly(client), manifestsOf(input, schemaErrors), namespace, MOST_WAVES, workers)),
  );
  return { check, plan };
}
