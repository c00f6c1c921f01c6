/** The sidecars that admission would add to a new pod. */
import { INJECTED_VARIABLE } from "#api/keys";
import type { Container, KubeObject, PodTemplate, Resources, WholePod } from "#kube/objects";
import { controllerOf, keyOf } from "#kube/objects";
import { PODS } from "#kube/resource";
import type { Pod } from "#workload/pod/pod";
import { admit, requestFor } from "../cluster/admit.ts";
import type { ClusterCopy } from "../cluster/cluster-copy.ts";

const MOST_SAMPLES = 5;

export interface NewPod {
  /** Whose pod it is. */
  readonly of: string;
  readonly sidecars: readonly { readonly name: string; readonly image?: string; readonly resources?: Resources }[];
  readonly refusal?: string;
}

const containersOf = ({ spec }: PodTemplate): Container[] => [...(spec.initContainers ?? []), ...spec.containers];

/** Empty if the pod would be admitted as it is. */
export async function newPodOf(
  cluster: ClusterCopy,
  of: string,
  namespace: string | undefined,
  template: PodTemplate,
): Promise<NewPod[]> {
  const pod = { ...template, metadata: { ...template.metadata, namespace, name: "new-pod" } } as unknown as KubeObject;
  const { object, refusal } = await admit(cluster, requestFor("CREATE", PODS, pod), true);
  const own = containersOf(template).map(({ name }) => name);
  const sidecars = (object ? containersOf(object as WholePod) : [])
    .filter(({ name }) => !own.includes(name))
    .map(({ name, image, resources }) => ({ name, image, resources }));
  return refusal || sidecars.length > 0 ? [{ of, sidecars, refusal: refusal?.message }] : [];
}

/** For a few of the workloads of these pods, a new pod like the ones that they have. */
export async function newPodsLike(cluster: ClusterCopy, selected: readonly Pod[]): Promise<NewPod[]> {
  const samples = new Map(
    selected.map((pod) => {
      const { kind = PODS.kind, name = pod.metadata.name } = controllerOf(pod) ?? {};
      return [`${kind} ${keyOf({ namespace: pod.metadata.namespace, name })}`, pod] as const;
    }),
  );
  const isOwn = ({ env }: Container): boolean => !env?.some(({ name }) => name === INJECTED_VARIABLE);
  const found = [];
  for (const [of, { metadata }] of [...samples].slice(0, MOST_SAMPLES)) {
    const { spec } = cluster.whole<WholePod>(PODS, metadata) ?? {};
    if (!spec) continue;
    const bare = {
      ...spec,
      containers: spec.containers.filter(isOwn),
      initContainers: spec.initContainers?.filter(isOwn),
    };
    found.push(
      ...(await newPodOf(cluster, of, metadata.namespace, { metadata: { labels: metadata.labels }, spec: bare })),
    );
  }
  return found;
}
