import { readFile, writeFile } from "node:fs/promises";
import { parse } from "yaml";
import { eventually } from "./cluster.ts";

/** The kubeconfig of a user who has one role in this namespace, and no other right. Its context is in the namespace. */
export async function tenantKubeconfig(ns, role = "view") {
  const user = `${ns.name}-${role}`;
  await ns.kubectl(["create", "rolebinding", `tenant-${role}`, `--clusterrole=${role}`, `--user=${user}`]);
  await eventually(() => ns.kubectl(["get", "rollouts.rollouts.kruise.io", `--as=${user}`]));
  const config = parse(await readFile(ns.layout.kubeconfig, "utf8"));
  config.users[0].user.as = user;
  config.contexts[0].context.namespace = ns.name;
  const file = ns.layout.state(`${user}.kubeconfig`);
  await writeFile(file, JSON.stringify(config));
  return file;
}
