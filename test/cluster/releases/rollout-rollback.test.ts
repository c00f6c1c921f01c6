/** The rollback that leaves the template alone, for every kind and style. */
import { expect, inject } from "vitest";
import { eventually } from "../../support/cluster.ts";
import { fixInMidReturn, outliveRollout, playRollbacks, ROWS } from "../../support/kinds/rollback-rows.ts";
import { podsAre, releaseTest } from "../../support/kinds/rollout.ts";

const test = releaseTest().concurrent;
/** Only a plain Deployment has another style under the sandbox's gates. */
const rows = (all) => all.filter((row) => inject("chartDefaults") || row.startsWith("Deployment"));

test.for(rows(Object.keys(ROWS)))("a %s returns from bad versions, and re-applies bring none back", (row, { ns }) =>
  playRollbacks(ns, row),
);

test.for(rows(["Deployment with no surge", "CloneSet", "StatefulSet", "DaemonSet"]))(
  "a fix for a %s starts at once, and the rejected pods still go back",
  (row, { ns, skip }) => {
    skip(row === "StatefulSet" && ns.server.minor < 23, "its minReadySeconds needs Kubernetes 1.23");
    return fixInMidReturn(ns, row);
  },
);

test.for(rows(["Deployment", "CloneSet", "StatefulSet", "DaemonSet"]))(
  "a rolled-back %s stays held without its Rollout, until its template changes",
  async (row, { ns }) => {
    const release = await outliveRollout(ns, row);
    await release.write("force", { tag: "v3" });
    await podsAre(ns, { v3: 3 });
    await eventually(async () => {
      const { metadata, spec } = await release.get();
      const ours = Object.keys({ ...metadata.labels, ...metadata.annotations }).filter((key) =>
        /kruise|trimtab/.test(key),
      );
      expect([ours, { ...spec, template: undefined }]).toEqual([[], { ...release.spec, template: undefined }]);
    });
  },
);
