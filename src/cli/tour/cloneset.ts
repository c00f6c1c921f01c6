import { CLONESETS } from "#api/cloneset/schema";
import { cloneSetViewer } from "#features/cloneset/inspect";
import { apiVersionOf } from "#kube/resource";
import { systemClock } from "#kube/time";
import type { Overview } from "#workload/status/overview";
import type { TourStage } from "./stage.ts";

const NAME = "web";
const REPLICAS = 6;
const PARTITION = 4;
const MAX_UNAVAILABLE = 2;

function spec(image: string, partition: number): object {
  const labels = { app: NAME };
  const readinessProbe = { httpGet: { port: 80 }, initialDelaySeconds: 2 };
  const spread = {
    maxSkew: 1,
    topologyKey: "topology.kubernetes.io/zone",
    whenUnsatisfiable: "DoNotSchedule",
    labelSelector: { matchLabels: labels },
  };
  const inPlaceUpdateStrategy = { gracePeriodSeconds: 1 };
  return {
    replicas: REPLICAS,
    selector: { matchLabels: labels },
    updateStrategy: {
      rollingUpdate: {
        podUpdatePolicy: "InPlaceIfPossible",
        partition,
        maxUnavailable: MAX_UNAVAILABLE,
        inPlaceUpdateStrategy,
      },
    },
    template: {
      metadata: { labels },
      spec: { containers: [{ name: "app", image, readinessProbe }], topologySpreadConstraints: [spread] },
    },
  };
}

function identities({ pods }: Overview): string[] {
  return pods.map(({ pod }) => `${pod.metadata.uid} ${pod.spec.nodeName} ${pod.status.podIP}`);
}

/** Every figure in the summary is read from the cluster. */
export async function inPlaceRollout(stage: TourStage): Promise<void> {
  const { client, namespace } = stage.cluster;
  const address = { namespace, name: NAME };
  let fewest = REPLICAS;
  const reaches =
    (updated: number, image: string) =>
    (overview: Overview): boolean => {
      if (image !== "nginx:1.26")
        fewest = Math.min(fewest, overview.pods.filter(({ health }) => health === "good").length);
      const running = overview.pods.filter(({ pod }) => pod.spec.containers[0]?.image === image);
      return running.length === updated && overview.verdict.health === "good" && overview.progress.done === updated;
    };

  stage.scene(`A CloneSet of ${REPLICAS} pods comes up, across three zones.`);
  await client.create(CLONESETS, {
    apiVersion: apiVersionOf(CLONESETS),
    kind: CLONESETS.kind,
    metadata: address,
    spec: spec("nginx:1.26", 0),
  });
  const before = identities(await stage.watch(cloneSetViewer, NAME, reaches(REPLICAS, "nginx:1.26")));

  const started = systemClock.elapsed();
  stage.scene(`The image changes, behind a partition of ${PARTITION}: only ${REPLICAS - PARTITION} pods take it.`);
  await client.patch(CLONESETS, address, { spec: spec("nginx:1.27", PARTITION) });
  await stage.watch(cloneSetViewer, NAME, reaches(REPLICAS - PARTITION, "nginx:1.27"));

  stage.scene(`The partition drops to 0, and the rest follow, ${MAX_UNAVAILABLE} at a time.`);
  await client.patch(CLONESETS, address, { spec: spec("nginx:1.27", 0) });
  const after = identities(await stage.watch(cloneSetViewer, NAME, reaches(REPLICAS, "nginx:1.27")));

  const kept = after.filter((identity) => before.includes(identity)).length;
  stage.say(
    `Summary: ${after.length} pods went from nginx:1.26 to nginx:1.27 in ${Math.round((systemClock.elapsed() - started) / 1000)} s.`,
    `${kept} of ${after.length} kept their UID, node and IP. At least ${fewest} were available throughout.`,
  );
}
