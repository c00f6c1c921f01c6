import { history } from "#features/rollout/commands";
import { workloadHistory } from "#verbs/revisions";
import { withoutUnset } from "#workload/templates/canonical-form";
import type { Cluster } from "../cluster.ts";
import type { Invocation } from "../invocation.ts";
import { table } from "../render/terminal.ts";
import { type Printing, printData, say } from "../workloads.ts";
import type { Subject } from "./subjects.ts";

export async function showHistory(
  cluster: Cluster,
  subject: Subject,
  { output, revision: wanted }: Printing & { readonly revision?: number },
  invocation: Invocation,
): Promise<void> {
  const entries = await ("rollout" in subject ? history(cluster, subject.rollout) : workloadHistory(cluster, subject));
  if (wanted) {
    const { template } = entries.find(({ number }) => number === wanted) ?? {};
    if (!template)
      throw new Error(
        `there is no revision ${wanted}; these are kept: ${entries.map(({ number }) => number).join(", ") || "none"}`,
      );
    return printData(invocation, output, withoutUnset(template, "template") as object);
  }
  const revisions = entries.map(({ number, label, template, ...rest }) => ({
    revision: number,
    hash: label,
    images: template.spec.containers.map(({ image }) => image),
    ...rest,
  }));
  if (output !== "text") return printData(invocation, output, { revisions });
  const rows = revisions.map(({ revision, hash, created, images, current, stable, cause = "" }) => {
    const role = [current && "current", stable && "stable"].filter(Boolean).join(", ");
    return [String(revision), hash, role, created, images.join(", "), cause];
  });
  for (const line of table([["REVISION", "HASH", "ROLE", "CREATED", "IMAGES", "CHANGE-CAUSE"], ...rows]))
    say(invocation, line);
}
