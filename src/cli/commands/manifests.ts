import { parseGates } from "#api/gates";
import type { Manifest } from "#kube/objects";
import { FEATURES } from "#manager/features";
import { daemonSet } from "#manager/install/daemon-set";
import { type Deployed, deployment, hasAgent } from "#manager/install/deployment";
import { flowControl } from "#manager/install/flow-control";
import { asYaml, manifests, optionalGates } from "#manager/install/manifests";
import { allowingHostPods } from "#manager/install/pod-security";
import { listRbac } from "#manager/install/rbac";
import { crds } from "#manager/install/webhook-manifests";
import { NAMES } from "#manager/names";
import type { Declare } from "../invocation.ts";

interface Options {
  readonly crds?: boolean;
  readonly removable?: boolean;
  readonly namespace: string;
  readonly image?: string;
  readonly featureGates?: string;
  readonly kubernetesVersion?: string;
}

const NO_IMAGE =
  "warning: no --image was given, so nothing here runs the manager. Pass the image that `npm run release` pushed, or run `trimtab manager --webhook-host HOST` yourself.\n";

function programs(deployed: Deployed): Manifest[] {
  const { namespace, minor } = deployed;
  // An older cluster would refuse the kinds, so the release has to be known.
  const seats = Number.isFinite(minor) && minor >= 29 ? flowControl(namespace) : [];
  return [...listRbac(namespace), ...seats, ...deployment(deployed), ...daemonSet(deployed)];
}

function minorOf(version: string | undefined): number {
  if (version === undefined) return Infinity;
  const minor = /^v?1\.(\d+)\b/.exec(version)?.[1];
  if (!minor) throw new Error(`--kubernetes-version: "${version}" is not a release such as 1.20`);
  return Number(minor);
}

export const declare: Declare = (command, { env, out, err }) => {
  command
    .option("--image <reference>", "the image that runs the manager and the node agent (env TRIMTAB_IMAGE)")
    .option("--feature-gates <gates>", "the manager's gates, such as A=true,B=false")
    .option(
      "--kubernetes-version <release>",
      "the cluster's release; needed before 1.21, and from 1.29 adds a priority level",
    )
    .option("--crds", "print only the CustomResourceDefinitions")
    .option("--removable", "print only what is safe to delete after `trimtab uninstall`")
    .option("-n, --namespace <name>", "the manager's namespace", NAMES.namespace)
    .action((options: Options) => {
      const { namespace, featureGates, image = env.TRIMTAB_IMAGE } = options;
      if (options.crds) return void out.write(asYaml(crds(FEATURES, { namespace })));
      // A role may have been installed under other gates than those given now.
      const gates = parseGates(options.removable ? optionalGates(FEATURES) : (featureGates ?? ""));
      const minor = minorOf(options.kubernetesVersion);
      const base = manifests(FEATURES, namespace, { namespace }, gates);
      if (options.removable) {
        const safe = base.filter(({ kind }) => kind !== "CustomResourceDefinition" && kind !== "Namespace");
        return void out.write(asYaml([...programs({ namespace, image: image ?? "", minor }), ...safe]));
      }
      if (!image) err.write(NO_IMAGE);
      if (!image) return void out.write(asYaml(base));
      const all = [...base, ...programs({ namespace, image, featureGates, minor })];
      out.write(asYaml(hasAgent({ featureGates }) ? allowingHostPods(all, namespace) : all));
    });
};
